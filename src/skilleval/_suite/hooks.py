"""Your own commands and functions, run at fixed points of a run."""

# Annotations are evaluated here, so that those which attrs copies into an __init__ can be resolved.
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from attrs import field, frozen

from skilleval._core.errors import ConfigError, Problem, raise_problems, suggest
from skilleval._suite.steps import ON_FAILURE

TRIAL_PHASES = ("before_each", "before_step", "after_step", "after_each")
PHASES = ("before_all", *TRIAL_PHASES, "before_scoring", "after_all", "before_report")


@frozen(kw_only=True)
class HookContext:
    """What a hook that is a function gets."""

    phase: str
    run_id: str
    workspace: Path
    """The trial's workspace or, in a phase of the whole run, a scratch folder."""
    case_id: str | None = None
    trial: int | None = None
    step_id: str | None = None


HookFunction: TypeAlias = Callable[[HookContext], object]


@frozen
class Hook:
    """A bash command, or a function of a HookContext, sync or async.

    A `before_` function may return {"env": ..., "data": ...}: variables for the agent, and data for the judges.
    """

    command: str | HookFunction
    timeout: float = field(default=120, kw_only=True)
    description: str = field(default="", kw_only=True, metadata={"identity": False})
    on_failure: Literal["fail", "continue"] = field(default="fail", kw_only=True)
    condition: str | None = field(default=None, kw_only=True)
    """A bash command. The hook runs only if it exits with 0."""

    def __attrs_post_init__(self) -> None:
        if not callable(self.command) and not (isinstance(self.command, str) and self.command.strip()):
            raise ConfigError("a hook needs a command. Give a line for bash, or a function of a HookContext.")
        if not isinstance(self.timeout, int | float) or not self.timeout > 0:
            raise ConfigError(f"a hook's timeout cannot be {self.timeout!r}. Give a number of seconds, above 0.")
        if self.on_failure not in ON_FAILURE:
            raise ConfigError(f'on_failure cannot be "{self.on_failure}". {suggest(str(self.on_failure), ON_FAILURE)}')


AnyHook: TypeAlias = Hook | str | HookFunction
Hooks: TypeAlias = Mapping[str, tuple[Hook, ...]]


def as_hooks(given: Mapping[str, AnyHook | Iterable[AnyHook]]) -> Hooks:
    if not isinstance(given, Mapping):
        raise ConfigError('hooks: give a mapping of phase to hooks, like {"before_each": ["./seed.sh"]}.')
    raise_problems(
        Problem(f'"{phase}" is not a phase. {suggest(phase, PHASES)}', key="hooks") for phase in given.keys() - PHASES
    )
    lists = {
        phase: [each] if isinstance(each, Hook | str) or callable(each) else list(each) for phase, each in given.items()
    }
    return {
        phase: tuple(each if isinstance(each, Hook) else Hook(each) for each in hooks)
        for phase, hooks in lists.items()
        if hooks
    }
