"""Write the cases, test the tests, and improve the skill."""

from skilleval.improve._library import sync_twin as _sync_twin
from skilleval.improve._sabotage import Mutant, Sabotage, sabotage

sabotage_sync = _sync_twin(sabotage)

__all__ = ["Mutant", "Sabotage", "sabotage", "sabotage_sync"]
