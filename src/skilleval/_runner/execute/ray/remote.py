"""The driver's handle on one worker. This is where Ray's calls and errors stop."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from skilleval._core.errors import TransientError, UnavailableError
from skilleval._core.logs import start_of
from skilleval._io.sync import call, in_thread_regardless

# Ray would kill a worker's children, our watchdog among them, and leave their children running.
_ENV = {"RAY_kill_child_processes_on_worker_exit": "false"}
_LONGEST_REASON = 600


class Remote:
    """One worker, as the driver sees it. Making one blocks.

    The worker dies with the driver, and Ray neither restarts it nor repeats a call.
    """

    def __init__(self, host: Any, cpus: float, memory_mb: float) -> None:
        self._actor = host.options(
            num_cpus=cpus,
            memory=int(memory_mb * 1024 * 1024) or None,
            max_restarts=0,
            # With no retries, Ray does not rebuild a lost result by making the call again, either.
            max_task_retries=0,
            max_concurrency=3,
            scheduling_strategy="SPREAD",
            runtime_env={"env_vars": _ENV},
        ).remote()
        self.name = "A worker"
        self.is_open = False
        self.has_worked = False
        self.runs_known = 0
        """How much of the shared stream it has read."""
        self.runs_stocked: set[int] = set()
        self.files: set[str] = set()
        """Those of its last job."""

    async def open(self, fingerprint: str, keep_workspaces: bool) -> None:
        self.name = f"The worker on {await self.reply(self._actor.hostname.remote())}"
        await self.reply(self._actor.open.remote(fingerprint, keep_workspaces))
        self.is_open = True

    def send(self, method: str, *arguments: object) -> Any:
        """Starts a call to a method of Worker, and gives the reference to its reply."""
        return self._actor.call.remote(method, *arguments)

    async def reply(self, reference: Any) -> Any:
        """Raises TransientError for a worker that is lost, and UnavailableError for one that cannot work."""
        try:
            fault, value = await call(ray.get, reference)
        except RayTaskError as error:
            fault = str(error.cause)
        except RayError as error:
            reason = " ".join(line for line in str(error).splitlines() if not line.startswith("\t"))
            raise TransientError(f"{self.name} was lost. {start_of(reason, _LONGEST_REASON)}") from error
        if fault is not None:
            raise UnavailableError(f"{self.name} cannot run the agent. {fault}")
        return value

    async def ask(self, method: str, *arguments: object) -> Any:
        return await self.reply(await in_thread_regardless(self.send, method, *arguments))

    def kill(self) -> None:
        """It blocks. The worker's watchdog then kills what the agent left, and removes its files."""
        self.is_open = False
        with suppress(RayError):
            ray.kill(self._actor)


def host_class() -> tuple[Any, str]:
    """The actor class, and the fingerprint that it is to find on the worker. It blocks.

    Both are local, so they travel by value and can speak up on a node where skilleval is missing or differs.
    """

    def fingerprint() -> str:
        import hashlib

        import skilleval

        root, digest = Path(skilleval.__file__).parent, hashlib.sha256()
        for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
            digest.update(name.encode() + (root / name).read_bytes().replace(b"\r\n", b"\n"))
        return digest.hexdigest()[:12]

    class SkillEvalWorker:
        """Each method gives a fault or None, and a value."""

        def hostname(self) -> tuple[None, str]:
            import socket

            return None, socket.gethostname()

        def open(self, wanted: str, keep_workspaces: bool) -> tuple[str | None, None]:
            fix = "Install the same skilleval on every node as on the machine that starts the run."
            try:
                if (found := fingerprint()) != wanted:
                    return f"Its skilleval has other source files ({found}, not {wanted}). {fix}", None
                from skilleval._runner.execute.ray.worker import Worker
            except ImportError as error:
                return f"It cannot import skilleval ({error}). {fix}", None
            self._worker = Worker(keep_workspaces)
            return None, None

        def call(self, method: str, *arguments: object) -> tuple[str | None, Any]:
            from skilleval._core.errors import describe

            try:
                return None, getattr(self._worker, method)(*arguments)
            except Exception as error:
                return describe(error), None

    return ray.remote(SkillEvalWorker), fingerprint()
