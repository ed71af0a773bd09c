"""How many jobs this process has the file descriptors for."""

from __future__ import annotations

from collections.abc import Sequence

from skilleval._io.capacity import free_descriptors
from skilleval._runner.plan.plan import Plan
from skilleval.backends._base import Function

_FOR_THE_RECORD = 16
_FOR_A_PROGRAM = 6
"""Three pipes, a handle on the process, and a connection at each end for its mock tools."""
_PLENTY = 512


def affordable_concurrency(wanted: int, plans: Sequence[Plan], *, is_local: bool) -> int:
    free = free_descriptors()
    if free is None:
        return wanted
    backends = (backend for plan in plans for backend in plan.setup.backends)
    starts_programs = is_local and not all(isinstance(backend, Function) for backend in backends)
    # What a function opens is unknown. Where descriptors are scarce, it is taken to start a program.
    for_a_job = _FOR_A_PROGRAM if starts_programs or free < _PLENTY else 1
    return max(1, min(wanted, (free - _FOR_THE_RECORD) // for_a_job))
