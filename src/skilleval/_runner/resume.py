"""A run is resumed only with what it began with."""

from __future__ import annotations

from collections.abc import Iterator

from skilleval._core.errors import ConfigError
from skilleval._core.wording import format_list
from skilleval._record.info import AgentInfo
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._runner.plan import Plan


def refuse_changes(stored: Run, plan: Plan, agent: AgentInfo, trials: int) -> None:
    changes = list(_changes(stored, plan))
    if (stored.info.agent.name, stored.info.agent.model) != (agent.name, agent.model):
        changes.append(f"the agent was {stored.info.agent} and is now {agent}")
    if trials < stored.info.trials_per_case:
        changes.append(f"trials was {stored.info.trials_per_case} and is now {trials}")
    if changes:
        raise ConfigError(
            f'The run "{stored.id}" cannot be resumed, because its revision differs: '
            f"{format_list(changes, 10, '; ')}. Undo that, or use a new run_id."
        )


def _changes(stored: Run, plan: Plan) -> Iterator[str]:
    if stored.info.skill != plan.skill_info:
        yield "the skill changed"
    before, after = record_of(stored).suite.settings, plan.suite.settings
    yield from (f"the config's {name} changed" for name in {**before, **after} if before.get(name) != after.get(name))
    cases = {case.id: case for case in plan.suite.cases}
    yield from (f'case "{each}" was removed' for each in record_of(stored).cases if each not in cases)
    for case in cases.values():
        old = record_of(stored).cases.get(case.id)
        if old is None:
            yield f'case "{case.id}" was added'
        elif old.digest != case.digest:
            yield f'the prompt, input or fixtures of case "{case.id}" changed'
        elif old.judges != case.judges and old.annotations != case.annotations:
            yield f'the annotations of case "{case.id}" changed'
        else:
            for name in {**old.judges, **case.judges}:
                if old.judges.get(name) != case.judges.get(name):
                    yield f'the judge "{name}" (or its golden or model) changed for case "{case.id}"'
