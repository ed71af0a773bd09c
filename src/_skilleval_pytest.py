"""The options of skilleval's pytest plugin.

pytest imports this on every run of every project, so it lies outside the package and imports it only when asked.
"""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("skilleval").addoption
    add("--skilleval", action="store_true", help="Collect the cases of every eval suite under the given paths.")
    add("--skilleval-backend", metavar="NAME", help="The agent to run them on, such as claude-code or local.")
    add("--skilleval-judge-model", metavar="NAME", help="The model that grades, such as anthropic:claude-haiku-4-5.")
    add("--skilleval-paid", action="store_true", help="Allow agents and models that a suite names or are installed.")
    add("--skilleval-trials", metavar="N", type=int, default=1, help="Trials for each case. Default: 1.")
    add("--skilleval-runs-dir", metavar="DIR", help="Where runs are kept. Default: eval/runs under the rootdir.")
    add("--skilleval-store", metavar="URL", help="Also upload each run there, such as s3://bucket/runs.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("skilleval"):
        from skilleval.testing._pytest_plugin import Plugin

        config.pluginmanager.register(Plugin(config), "skilleval-suites")
