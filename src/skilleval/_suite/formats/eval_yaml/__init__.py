"""agent-eval-harness's eval.yaml, under any file name, and its folders of cases."""

from skilleval._suite.formats.eval_yaml.cases import is_case_collection, read_cases
from skilleval._suite.formats.eval_yaml.config import detect, read

__all__ = ["detect", "is_case_collection", "read", "read_cases"]
