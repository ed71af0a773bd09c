"""Write the cases, test the tests, and improve the skill."""

from skilleval._io.sync import sync_twin as _sync_twin
from skilleval.improve._analyze import Analysis, analyze
from skilleval.improve._generate import Generation, generate
from skilleval.improve._optimization import Attempt, Optimization
from skilleval.improve._optimize import optimize
from skilleval.improve._sabotage import Mutant, Sabotage, sabotage

analyze_sync = _sync_twin(analyze)
generate_sync = _sync_twin(generate)
optimize_sync = _sync_twin(optimize)
sabotage_sync = _sync_twin(sabotage)

__all__ = [
    "Analysis",
    "Attempt",
    "Generation",
    "Mutant",
    "Optimization",
    "Sabotage",
    "analyze",
    "analyze_sync",
    "generate",
    "generate_sync",
    "optimize",
    "optimize_sync",
    "sabotage",
    "sabotage_sync",
]
