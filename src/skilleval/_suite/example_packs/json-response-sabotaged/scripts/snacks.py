"""Usage: snacks.py INPUT OUTPUT. It is wrong on purpose, to show that the cases can fail."""

import sys
from pathlib import Path

source, target = Path(sys.argv[1]), Path(sys.argv[2])
result = "pretzels\ndried mango\nrice crackers"
target.parent.mkdir(parents=True, exist_ok=True)
target.write_text(result + "\n", encoding="utf-8")
