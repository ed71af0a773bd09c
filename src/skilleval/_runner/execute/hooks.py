"""Running the hooks of one phase."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from attrs import define, evolve, field

from skilleval._core.errors import ConfigError, SkillEvalError, describe
from skilleval._core.logs import HEAD_BYTES, Log, end_of, shorten
from skilleval._io.files import read_regular
from skilleval._io.json_data import to_jsonable
from skilleval._io.process.reaper import OWNER_VARIABLE
from skilleval._io.process.run import run_process
from skilleval._io.scratch import ScratchDir
from skilleval._io.sync import call, in_thread, in_thread_regardless
from skilleval._io.text import decode, encode
from skilleval._parsing.document import Findings
from skilleval._parsing.reading import read_document
from skilleval._record.redaction import Redactor
from skilleval._runner.job import HookOutputs
from skilleval._suite.hooks import Hook, HookContext, Hooks

_OUTPUT_FILES = (".hook-outputs.yaml", ".hook-outputs.yml", ".hook-outputs.json")
_GIVING_OUTPUTS = ("before_all", "before_each", "before_step")
_CLEANING_UP = ("after_step", "after_each", "after_all", "before_report")
# To a file, not a pipe: a server that the hook leaves running must be able to go on writing.
_LOGGED = 'exec "$0" -c "$1" >"$2" 2>&1'


class HookFailed(SkillEvalError):
    """A hook failed, and its `on_failure` says to stop."""


@define(kw_only=True)
class HookRunner:
    """Runs hooks in one place, and gathers what they give, what they print and which of them failed."""

    hooks: Hooks
    context: HookContext
    cwd: Path
    variables: Mapping[str, str]
    scratch: ScratchDir
    """Its environment marks the hooks' processes, so that any left running are killed when the trial or run ends."""
    redactors: Sequence[Redactor]
    """Those of the runs that the hooks are for. Each learns the secrets that a hook hands on."""
    outputs: HookOutputs = field(factory=HookOutputs)
    log: Log = field(factory=Log)
    notes: list[str] = field(factory=list)

    async def run(self, phase: str, step: tuple[int, str] | None = None) -> None:
        """Raises HookFailed, except in a phase that cleans up: that runs to its end, even after a cancel."""
        if phase not in self.hooks:
            return
        context = evolve(self.context, phase=phase, step_id=step and step[1])
        variables = {**self.variables, **({"STEP_INDEX": str(step[0]), "STEP_ID": step[1]} if step else {})}
        if phase == "before_step":
            await in_thread(_drop_outputs, context.workspace)
        with anyio.CancelScope(shield=phase in _CLEANING_UP):
            for hook in self.hooks[phase]:
                if fault := await self._fault_of(hook, context, variables):
                    message = self.redactors[-1].text(f'The {phase} hook "{_label(hook)}" failed: {fault}')
                    if hook.on_failure == "fail" and phase not in _CLEANING_UP:
                        raise HookFailed(message)
                    self.notes.append(message)

    async def _fault_of(self, hook: Hook, context: HookContext, variables: Mapping[str, str]) -> str | None:
        self.log.write(encode(f"--- {context.phase}: {_label(hook)}\n"))
        with anyio.move_on_after(hook.timeout):
            try:
                if hook.condition and (await self._bash(hook.condition, variables))[0]:
                    return None
                given = None
                if callable(hook.command):
                    given = await call(hook.command, context)
                elif (ended := await self._bash(hook.command, variables))[0]:
                    return f"it exited with {ended[0]}. {end_of(ended[1].strip(), 600)}".strip()
                if context.phase in _GIVING_OUTPUTS:
                    self.outputs |= await in_thread(_take_outputs, context.workspace)
                    self.outputs |= _as_outputs(given if isinstance(given, Mapping) else {})
                    for redactor in self.redactors:
                        redactor.add(self.outputs.env.items())
            except (Exception, SystemExit) as error:
                return describe(error)
            return None
        return f"it ran out of time after {hook.timeout:g} s."

    async def _bash(self, command: str, variables: Mapping[str, str]) -> tuple[int, str]:
        bash = shutil.which("bash") or "bash"
        log = Path(self.scratch.root or tempfile.gettempdir(), f"hook-{os.urandom(8).hex()}.log")
        # Hooks are the user's own, so they get the whole environment.
        env = {**os.environ, **self.outputs.env, **variables, OWNER_VARIABLE: self.scratch.env[OWNER_VARIABLE]}
        argv = [bash, "-c", _LOGGED, bash, command, str(log)]
        try:
            code = await run_process(argv, cwd=self.cwd, env=env, stdout=self.log, stderr=self.log, leave_children=True)
        finally:
            self.log.write(printed := await in_thread_regardless(_take_log, log))
        return code, decode(printed)


def _label(hook: Hook) -> str:
    named = hook.command if isinstance(hook.command, str) else getattr(hook.command, "__name__", "function")
    return hook.description or shorten(named.strip().partition("\n")[0], 200)


def _take_log(path: Path) -> bytes:
    """The file is removed, since it is not redacted and lies where agents can read it."""
    printed = b""
    with suppress(OSError):
        printed = read_regular(path, HEAD_BYTES)
        path.unlink()
    return printed


def _drop_outputs(folder: Path) -> None:
    """What the agent left under these names must not pass for a hook's."""
    for path in filter(Path.is_file, (folder / name for name in _OUTPUT_FILES)):
        path.unlink()


def _take_outputs(folder: Path) -> HookOutputs:
    """The file is removed, so that the agent does not see the judges' data."""
    outputs = HookOutputs()
    for path in filter(Path.is_file, (folder / name for name in _OUTPUT_FILES)):
        try:
            findings = Findings()
            document = read_document(path, findings)
            outputs |= _as_outputs(document.mapping())
            findings.settle()
        finally:
            path.unlink()
    return outputs


def _as_outputs(given: Mapping[str, object]) -> HookOutputs:
    env, data = given.get("env") or {}, given.get("data") or {}
    if given.keys() - {"env", "data"} or not isinstance(env, Mapping) or not isinstance(data, Mapping):
        raise ConfigError('its outputs must be "env" and "data", each a mapping.')
    return HookOutputs(env={str(name): str(value) for name, value in env.items()}, data=to_jsonable(dict(data)))
