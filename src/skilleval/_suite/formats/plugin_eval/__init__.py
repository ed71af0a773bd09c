"""The suites of Claude Code's `plugin eval`: their cases, graders, mocks and scaffolds."""

from skilleval._suite.formats.plugin_eval.cases import detect, parts_to_load, read

__all__ = ["detect", "parts_to_load", "read"]
