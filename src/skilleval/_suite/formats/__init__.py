"""One reader for each outside format. Nothing past this package knows which file a case came from."""

from skilleval._suite.formats.load import load_config

__all__ = ["load_config"]
