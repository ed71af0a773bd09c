"""Measures what a skill adds, on a real small model that runs on this machine with no key."""

from pathlib import Path

import skilleval as se
from skilleval import backends

config = se.Config.load(Path(__file__).parent / "skills" / "office-guide")
comparison = se.Runner(config, backend=backends.Local()).compare_sync()
print(comparison)
print(f"\nReport: {comparison.report('eval/report.html')}")
