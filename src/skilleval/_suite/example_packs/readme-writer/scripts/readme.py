"""Usage: readme.py INPUT OUTPUT"""

import sys
from pathlib import Path

source, target = Path(sys.argv[1]), Path(sys.argv[2])
lines = (line.partition(":") for line in source.read_text(encoding="utf-8").splitlines())
brief = {key.strip().lower(): value.strip() for key, _, value in lines}
name, summary, install, terms = (brief.get(key) or "not specified" for key in ("name", "summary", "install", "license"))
result = f"# {name}\n\n{summary}\n\n## Install\n\n{install}\n\n## License\n\n{terms}"
target.parent.mkdir(parents=True, exist_ok=True)
target.write_text(result + "\n", encoding="utf-8")
