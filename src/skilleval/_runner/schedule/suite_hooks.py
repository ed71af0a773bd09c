"""What happens once for a suite, however many of its runs share a call: its hooks, and reading its rules in prose."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve, frozen

from skilleval._core.errors import warn
from skilleval._core.events import Event, total_usage
from skilleval._io.scratch import ScratchDir
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._record import wire
from skilleval._record.manifest import RULES_FILE
from skilleval._runner.execute.hooks import HookRunner
from skilleval._runner.execute.tool_rules_prose import resolve_rules
from skilleval._runner.job import Setup
from skilleval._runner.schedule.open_run import OpenRun
from skilleval._suite.hooks import HookContext
from skilleval._suite.tool_rules import ToolRule, is_prose


@frozen(kw_only=True)
class StoredRules:
    """The content of tool_rules.json."""

    format: int = wire.FORMAT
    rules: tuple[ToolRule, ...]


class SuiteHooks:
    """The hooks of the runs of one suite. A hook that starts a server must not run once for each of them."""

    def __init__(self, runs: Sequence[OpenRun], scratch: ScratchDir) -> None:
        self.runs, self._scratch = runs, scratch
        self._rules = runs[-1].setup.tool_rules
        self._hooks: HookRunner | None = None

    @classmethod
    def for_each_suite(cls, runs: Sequence[OpenRun], scratch: ScratchDir) -> list[SuiteHooks]:
        by_place: dict[object, list[list[OpenRun]]] = {}
        for run in runs:
            groups = by_place.setdefault((run.plan.provenance.root, run.plan.provenance.source), [])
            for group in groups:
                if (group[0].plan.hooks, group[0].setup.tool_rules) == (run.plan.hooks, run.setup.tool_rules):
                    group.append(run)
                    break
            else:
                groups.append([run])
        return [cls(group, scratch) for groups in by_place.values() for group in groups]

    async def start(self) -> list[Setup]:
        """Reads the rules in prose and runs `before_all`. Gives each run's setup, with what came of those."""
        if all(len(run.recorder.trials) == run.planned for run in self.runs):
            return [run.setup for run in self.runs]
        if any(map(is_prose, self._rules)):
            self._rules = await self._resolved_rules()
        if self.runs[-1].plan.hooks:
            self._hooks = await in_thread(self._hook_runner)
            await self.run("before_all")
        return [self._setup_of(run) for run in self.runs]

    async def run(self, phase: str) -> None:
        """Runs the hooks of one phase. Raises HookFailed."""
        if self._hooks is None:
            return
        try:
            await self._hooks.run(phase)
        finally:
            while self._hooks.notes:
                warn(self._hooks.notes.pop(0))

    async def end(self) -> None:
        await self.run("after_all")
        if self._hooks is not None and self._hooks.log.size:
            await in_thread_regardless(self._store_log, self._hooks.log.text())

    def _setup_of(self, run: OpenRun) -> Setup:
        setup = evolve(run.setup, tool_rules=self._rules)
        if self._hooks is None:
            return setup
        variables = {**self._hooks.variables, **_run_variables(run)}
        return evolve(setup, hook_outputs=self._hooks.outputs, hook_variables=variables)

    async def _resolved_rules(self) -> tuple[ToolRule, ...]:
        """Every run of the suite, and every resume, uses the same reading of the prose."""
        last = self.runs[-1]
        stored = await in_thread(self._stored_rules)
        if stored is None:
            spent: list[Event] = []
            journal = last.recorder.journal.for_trial("")
            stored = StoredRules(rules=await resolve_rules(self._rules, last.setup.hook_model, journal, spent.append))
            await in_thread(last.recorder.add_other_cost, total_usage(spent).cost_usd)
        for run in self.runs:
            await in_thread(run.recorder.folder.commit, RULES_FILE, wire.unstructure(stored))
        return stored.rules

    def _stored_rules(self) -> StoredRules | None:
        files = (run.recorder.folder.path / RULES_FILE for run in self.runs)
        return next((wire.read(file, StoredRules) for file in files if file.is_file()), None)

    def _hook_runner(self) -> HookRunner:
        last = self.runs[-1]
        provenance = last.plan.provenance
        folder = Path(tempfile.mkdtemp(dir=self._scratch.root))
        variables = {
            "AGENT_EVAL_WORKSPACE": str(folder),
            "AGENT_EVAL_PROJECT_ROOT": str(provenance.root),
            "AGENT_EVAL_CONFIG": str(provenance.source or ""),
        }
        return HookRunner(
            hooks=last.plan.hooks,
            context=HookContext(phase="", run_id=last.id, workspace=folder),
            cwd=provenance.root,
            variables=variables | _run_variables(last),
            scratch=self._scratch,
            redactors=[run.recorder.folder.redactor for run in self.runs],
        )

    def _store_log(self, text: str) -> None:
        for folder in (run.recorder.folder for run in self.runs):
            # One for each time that the run was started or resumed.
            number = 1 + len(list(folder.path.glob("hooks/*.log")))
            folder.transaction().write_text(f"hooks/{number}.log", text)


def _run_variables(run: OpenRun) -> dict[str, str]:
    return {"AGENT_EVAL_RUN_ID": run.id, "AGENT_EVAL_MODEL": run.plan.agent.model or ""}
