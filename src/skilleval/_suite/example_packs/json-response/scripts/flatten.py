"""Usage: flatten.py INPUT OUTPUT"""

import json
import sys
from pathlib import Path

source, target = Path(sys.argv[1]), Path(sys.argv[2])
rows = []
for entry in json.loads(source.read_text(encoding="utf-8"))["data"]:
    row: dict[str, object] = {}
    waiting = [entry]
    while waiting:
        for key, value in waiting.pop(0).items():
            if isinstance(value, dict):
                waiting.append(value)
            elif key in ("id", "status", "total") and value not in (None, ""):
                row[key] = row.get(key, value)
    rows.append(row)
result = json.dumps(rows, indent=2)
target.parent.mkdir(parents=True, exist_ok=True)
target.write_text(result + "\n", encoding="utf-8")
