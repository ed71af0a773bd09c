"""Usage: extract.py INPUT OUTPUT"""

import json
import re
import sys
from pathlib import Path

source, target = Path(sys.argv[1]), Path(sys.argv[2])
receipt = source.read_text(encoding="utf-8")
patterns = {"merchant": r"\A\s*(.+)", "date": r"(\d{4}-\d\d-\d\d)", "total": r"(?im)^total\W+([\d.,]+)"}
found = {key: re.search(pattern, receipt) for key, pattern in patterns.items()}
result = json.dumps({key: match[1] if match else None for key, match in found.items()}, indent=2)
target.parent.mkdir(parents=True, exist_ok=True)
target.write_text(result + "\n", encoding="utf-8")
