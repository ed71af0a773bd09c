"""Which skills were expected in each case of a run, and which fired."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from attrs import field, frozen

from skilleval._collect.skills import skill_use_of
from skilleval._core.data import Serializable, Shape
from skilleval._core.display import Displayed
from skilleval._core.errors import SkillEvalError
from skilleval._core.score import TRIGGER
from skilleval._core.skill_use import SkillCheck, SkillUse, is_among, is_same_skill, own_name
from skilleval._record.info import CaseInfo
from skilleval._record.run_record import record_of
from skilleval._record.trial import Trial, attempt_of

if TYPE_CHECKING:
    from skilleval._record.run import Run


class Route(NamedTuple):
    """The skills of one trial."""

    case_id: str
    trial: int
    expected: tuple[str, ...]
    forbidden: tuple[str, ...]
    fired: tuple[str, ...]
    is_complete: bool
    """Whether it is known that no other skill fired."""
    result: Literal["right", "wrong", "unknown"] | None
    """What the trial's checks of skills say. None if it has no such check."""

    @property
    def fired_label(self) -> str:
        return " + ".join(self.fired) or (NO_SKILL if self.is_complete else UNKNOWN)

    @property
    def expected_label(self) -> str:
        return " + ".join(self.expected) or " and ".join(f"not {name}" for name in self.forbidden) or ANY_SKILL


NO_SKILL, UNKNOWN, ANY_SKILL = "(none)", "(unknown)", "(any)"


@frozen(repr=False)
class Routing(Displayed, Serializable):
    """The skills that each case expected, and the skills that fired.

    What is expected comes from `SkillUsed` judges and, for the skill under test, from `should_trigger`.

    Attributes:
        installed: The skills that the agent had, as far as the record says.
    """

    _routes: tuple[Route, ...]
    installed: tuple[str, ...] = field(kw_only=True)

    _shape = Shape(add=("_routes",))

    @property
    def table(self) -> Mapping[str, Mapping[str, int]]:
        """What was expected -> what fired -> the number of trials.

        Several skills are joined by " + ". A case that only forbids a skill expects "not <name>", and one with no
        check expects "(any)". What fired is "(none)" if no skill did, and "(unknown)" if the agent did not show it.
        """
        counts: dict[str, Counter[str]] = {}
        for route in self._routes:
            counts.setdefault(route.expected_label, Counter())[route.fired_label] += 1
        return {expected: dict(fired.most_common()) for expected, fired in counts.items()}

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each trial: `case_id`, `trial`, `expected`, `forbidden`, `fired`, `is_complete` and `result`."""
        return [
            {name: list(value) if isinstance(value, tuple) else value for name, value in route._asdict().items()}
            for route in self._routes
        ]

    def __repr__(self) -> str:
        results = Counter(route.result for route in self._routes)
        return f"<Routing: {results['right']} right, {results['wrong']} wrong, {results['unknown']} unknown>"


def routes_of(routing: Routing) -> tuple[Route, ...]:
    return routing._routes


def routing_of(run: Run) -> Routing:
    """Reads the attempt of every trial."""
    tested = run.info.skill.name if run.info.skill else None
    uses = [_skill_use(trial, tested) for trial in run.trials]
    installed = sorted({name for use in uses for name in use.installed.values()} | set(filter(None, [tested])))
    cases = record_of(run).cases
    routes = (_route(trial, cases[trial.case_id], use, tested) for trial, use in zip(run.trials, uses, strict=True))
    return Routing(tuple(routes), installed=tuple(installed))


def _skill_use(trial: Trial, tested: str | None) -> SkillUse:
    try:
        use = attempt_of(trial).skills or skill_use_of(trial.outputs)
    except (SkillEvalError, OSError):
        use = SkillUse()
    if tested and trial.triggered and not is_among(tested, use.loaded):
        # Where only the scores are kept, as in a history, the trial still knows of the skill under test.
        return SkillUse(installed=use.installed, loaded=(tested, *use.loaded))
    return use


def _route(trial: Trial, case: CaseInfo, use: SkillUse, tested: str | None) -> Route:
    checks = dict(_checks(trial, case, use, tested))
    values = [trial.scores[name].value if name in trial.scores else None for name in checks]
    return Route(
        case_id=trial.case_id,
        trial=trial.index,
        expected=_names((check.skill for check in checks.values() if not check.absent), use),
        forbidden=_names((check.skill for check in checks.values() if check.absent), use),
        fired=_names(use.loaded, use),
        is_complete=use.is_complete,
        result=_result(values),
    )


def _checks(trial: Trial, case: CaseInfo, use: SkillUse, tested: str | None) -> Iterator[tuple[str, SkillCheck]]:
    """The checks that apply to the trial, each with the name of its score."""
    if tested and case.should_trigger is not None:
        yield TRIGGER, SkillCheck(skill=tested, absent=not case.should_trigger)
    for name, check in case.skill_checks.items():
        score = trial.scores.get(name)
        was_skipped = trial.ending == "finished" and score is not None and score.value is None and not score.error
        if not was_skipped and not is_among(check.skill, use.withheld):
            yield name, check


def _result(values: Sequence[object]) -> Literal["right", "wrong", "unknown"] | None:
    if not values:
        return None
    return "wrong" if False in values else "unknown" if None in values else "right"


def _names(names: Iterable[str], use: SkillUse) -> tuple[str, ...]:
    """The names as the skills are installed, so that "plugin:name" and "name" are one row of the table."""
    found = set()
    for name in (own_name(name, use.installed) for name in names):
        found.add(next((known for known in use.installed.values() if is_same_skill(name, known)), name))
    return tuple(sorted(found))
