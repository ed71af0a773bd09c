"""The executor for a Ray cluster."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from attrs import frozen

from skilleval._core.errors import missing_extra, raise_problems
from skilleval._io.scratch import ScratchDir
from skilleval._io.sync import call
from skilleval._runner.execute.executor import Execute

# The least share of a resource that Ray can reserve.
_FEWEST_CPUS = 0.0001


@frozen(kw_only=True)
class RayExecutor:
    """An executor that runs each trial's agent on a Ray cluster. It needs the `ray` extra.

    `Runner(executor="ray")` uses one with the defaults. If you have called `ray.init`, that connection is used and
    `address` is ignored. The connection stays open until your process ends or calls `ray.shutdown()`, which it must not
    do during a run.

    Each trial under way has a worker process. The process is used again for later trials, and holds its reservation
    until the runner's call ends. Ray places workers by their reservations, but does not limit them to those amounts.

    The driver sends files by content, with their executable bits, in pieces of 4 MB. What a run shares is sent once,
    through Ray's object store, which spills to disk. A worker is not sent the case files that its previous trial had
    too. Outputs are fetched for at most four trials at once.

    Args:
        address: The address for `ray.init`. With None, Ray uses `RAY_ADDRESS` or a cluster that runs on this machine,
            or else starts one here.
        cpus: The CPUs that each trial reserves: a share of one, or a whole number.
        memory_mb: The memory that each trial reserves. Count the agent program and one Python process.

    Raises:
        ConfigError: An argument is not valid.
    """

    address: str | None = None
    cpus: float = 0.5
    memory_mb: float = 0

    def __attrs_post_init__(self) -> None:
        faults = []
        if self.address is not None and not (isinstance(self.address, str) and self.address.strip()):
            faults.append(f'address: must be None or an address such as "head:6379", not {self.address!r}.')
        if not _is_amount(self.cpus) or 0 < self.cpus < _FEWEST_CPUS or (self.cpus > 1 and self.cpus % 1):
            faults.append(f"cpus: must be a share of one CPU, such as 0.25, or a whole number, not {self.cpus!r}.")
        if not _is_amount(self.memory_mb):
            faults.append(f"memory_mb: must be a number, 0 or more, not {self.memory_mb!r}.")
        raise_problems(faults)

    @asynccontextmanager
    async def __call__(self, scratch: ScratchDir, *, keep_workspaces: bool) -> AsyncIterator[Execute]:
        await call(_import_ray)
        from skilleval._runner.execute.ray.connection import connect
        from skilleval._runner.execute.ray.dispatch import Dispatcher
        from skilleval._runner.execute.ray.pool import open_pool

        await connect(self.address)
        async with open_pool(self.cpus, self.memory_mb, keep_workspaces) as pool:
            yield Dispatcher(pool).execute


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _import_ray() -> None:
    try:
        import ray  # noqa: F401
    except ImportError as error:
        raise missing_extra("ray", "Running on a cluster") from error
