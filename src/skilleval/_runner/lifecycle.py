"""What happens once for a suite, however many of its runs share a call: its hooks and its rules in prose."""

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
from skilleval._runner.arm import Arm
from skilleval._runner.guard_prose import resolve_rules
from skilleval._runner.hooks import HookFailed, HookRunner
from skilleval._suite.hooks import HookContext
from skilleval._suite.tool_rules import ToolRule, is_prose


@frozen(kw_only=True)
class StoredRules:
    format: int = wire.FORMAT
    rules: tuple[ToolRule, ...]


class Lifecycle:
    def __init__(self, arms: Sequence[Arm], site: ScratchDir) -> None:
        self.arms, self._site = arms, site
        self._config = arms[-1].plan.config
        self._hooks: HookRunner | None = None

    @classmethod
    def for_each_suite(cls, arms: Sequence[Arm], site: ScratchDir) -> list[Lifecycle]:
        """A hook that starts a server must not run once for each arm of a comparison."""

        def suite(arm: Arm) -> object:
            config = arm.plan.config
            return config.hooks, config.tool_rules

        by_place: dict[object, list[list[Arm]]] = {}
        for arm in arms:
            groups = by_place.setdefault((arm.plan.config.root, arm.plan.config.source), [])
            if group := next((each for each in groups if suite(each[0]) == suite(arm)), None):
                group.append(arm)
            else:
                groups.append([arm])
        return [cls(each, site) for groups in by_place.values() for each in groups]

    async def begin(self) -> None:
        if all(len(arm.store.trials) == arm.planned for arm in self.arms):
            return
        if any(is_prose(rule) for rule in self.arms[-1].setup.tool_rules):
            await self._settle_rules()
        if self._config.hooks:
            self._hooks = hooks = await in_thread(self._hook_runner)
            await self.run("before_all")
            for arm in self.arms:
                arm.store.folder.redactor.add(hooks.outputs.env.items())
                variables = {**hooks.variables, **_variables(arm)}
                arm.setup = evolve(arm.setup, hook_outputs=hooks.outputs, hook_variables=variables)

    async def run(self, phase: str) -> None:
        """A hook that fails stops these runs, and no others."""
        if self._hooks is None:
            return
        try:
            await self._hooks.run(phase)
        except HookFailed as error:
            for arm in self.arms:
                arm.stop_reason = str(error)
        while self._hooks.notes:
            warn(self._hooks.notes.pop(0))

    async def end(self) -> None:
        await self.run("after_all")
        if self._hooks is not None and self._hooks.log.size:
            await in_thread_regardless(self._store_log, self._hooks.log.text())

    async def _settle_rules(self) -> None:
        """Every arm, and every resume, goes by the same reading of the prose."""
        last = self.arms[-1]
        stored = await in_thread(self._stored_rules)
        if stored is None:
            spent: list[Event] = []
            ledger = last.store.journal.ledger("")
            rules = await resolve_rules(last.setup.tool_rules, last.setup.hook_model, ledger, spent.append)
            await in_thread(last.store.add_other_cost, total_usage(spent).cost_usd)
            stored = StoredRules(rules=rules)
        for arm in self.arms:
            await in_thread(arm.store.folder.commit, RULES_FILE, wire.unstructure(stored))
            arm.setup = evolve(arm.setup, tool_rules=stored.rules)

    def _stored_rules(self) -> StoredRules | None:
        files = (arm.store.folder.path / RULES_FILE for arm in self.arms)
        return next((wire.read(each, StoredRules) for each in files if each.is_file()), None)

    def _hook_runner(self) -> HookRunner:
        config, last = self._config, self.arms[-1]
        scratch = Path(tempfile.mkdtemp(dir=self._site.root))
        variables = {"AGENT_EVAL_WORKSPACE": str(scratch), "AGENT_EVAL_PROJECT_ROOT": str(config.root)}
        return HookRunner(
            hooks=config.hooks,
            context=HookContext(phase="", run_id=last.run_id, workspace=scratch),
            cwd=config.root,
            variables=variables | {"AGENT_EVAL_CONFIG": str(config.source or "")} | _variables(last),
            site=self._site,
            redactor=last.store.folder.redactor,
        )

    def _store_log(self, text: str) -> None:
        for folder in (arm.store.folder for arm in self.arms):
            # One for each time that the run was started or resumed.
            number = 1 + len(list(folder.path.glob("hooks/*.log")))
            folder.batch().write_text(f"hooks/{number}.log", text)


def _variables(arm: Arm) -> dict[str, str]:
    return {"AGENT_EVAL_RUN_ID": arm.run_id, "AGENT_EVAL_MODEL": arm.agent.model or ""}
