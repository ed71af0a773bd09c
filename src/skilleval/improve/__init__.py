"""Write the cases, test the tests, and improve the skill."""

from skilleval.improve._library import sync_twin as _sync_twin
from skilleval.improve._optimization import Attempt, Optimization
from skilleval.improve._optimize import optimize
from skilleval.improve._sabotage import Mutant, Sabotage, sabotage

optimize_sync = _sync_twin(optimize)
sabotage_sync = _sync_twin(sabotage)

__all__ = ["Attempt", "Mutant", "Optimization", "Sabotage", "optimize", "optimize_sync", "sabotage", "sabotage_sync"]
