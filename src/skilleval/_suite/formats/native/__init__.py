"""skilleval's own file: every field of a Case and of its judges, by name."""

from skilleval._suite.formats.native.read import detect, read
from skilleval._suite.formats.native.write import save_dataset

__all__ = ["detect", "read", "save_dataset"]
