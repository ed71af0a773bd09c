"""Usage: query.py INPUT OUTPUT REQUEST. It knows one table, and filters on the values that the schema lists."""

import re
import sys
from pathlib import Path

source, target = Path(sys.argv[1]), Path(sys.argv[2])
schema = source.read_text(encoding="utf-8")
words = re.findall(r"[\w./]*\w", sys.argv[3])
table = re.findall(r"CREATE TABLE (\w+)", schema)[0]
columns = dict(re.findall(r"^ +(\w+) (.*)", schema, re.MULTILINE))
unknown = [word for word in words if "_" in word and word.isidentifier() and word not in columns]
selected = ", ".join(word for word in words if word in columns) or "*"
tests = [f"{name} = '{word}'" for name, rest in columns.items() for word in words if f"'{word}'" in rest]
where = f" WHERE {' AND '.join(tests)}" if tests else ""
result = f"-- unknown column: {unknown[0]}" if unknown else f"SELECT {selected} FROM {table}{where};"
target.parent.mkdir(parents=True, exist_ok=True)
target.write_text(result + "\n", encoding="utf-8")
