"""Usage: summarize.py INPUT OUTPUT"""

import re
import sys
from pathlib import Path

source, target = Path(sys.argv[1]), Path(sys.argv[2])
log = source.read_text(encoding="utf-8")
lines = []
for title, level in (("Errors", "ERROR"), ("Warnings", "WARN(?:ING)?")):
    messages = re.findall(rf"\b{level} +(.+)", log)
    lines.append(f"{title}: {len(messages)}")
    lines += [f"- {message} ({messages.count(message)})" for message in dict.fromkeys(messages)]
result = "\n".join(lines)
target.parent.mkdir(parents=True, exist_ok=True)
target.write_text(result + "\n", encoding="utf-8")
