"""Whether one set of trial scores beats another, and how reliably a case passes."""

from skilleval.stats._difference import Difference, compare_scores
from skilleval.stats._reliability import pass_all_k, pass_at_k
from skilleval.stats._rounds import compare_rounds

__all__ = ["Difference", "compare_rounds", "compare_scores", "pass_all_k", "pass_at_k"]
