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
    """The argument of a hook that is a function.

    Attributes:
        phase: The phase that is running, such as "before_each".
        run_id: The id of the run.
        workspace: The trial's workspace. In a phase of the whole run, it is a scratch folder.
        case_id: The id of the case, or None outside a trial.
        trial: The index of the trial, or None outside a trial.
        step_id: The id of the step, or None outside a step.
    """

    phase: str
    run_id: str
    workspace: Path
    case_id: str | None = None
    trial: int | None = None
    step_id: str | None = None


HookFunction: TypeAlias = Callable[[HookContext], object]


@frozen
class Hook:
    """A bash command or a Python function that runs at a fixed point of a run.

    In `before_all`, `before_each` and `before_step`, a function may return `{"env": ..., "data": ...}`. The agent and
    later hooks get the variables in `env`, and judges read `data` as `outputs["hook_outputs"]`. A command gives the
    same by writing `.hook-outputs.yaml` (or `.json`) in `$AGENT_EVAL_WORKSPACE` or `$CASE_WORKSPACE`. That file is
    removed before the agent starts, and one that the agent writes is ignored.

    A command gets your whole environment, and these variables:

    - Always: `AGENT_EVAL_RUN_ID`, `AGENT_EVAL_CONFIG`, `AGENT_EVAL_PROJECT_ROOT`, `AGENT_EVAL_MODEL`, and
      `AGENT_EVAL_WORKSPACE`, which is a scratch folder for the run.
    - In a trial: `CASE_ID`, `CASE_WORKSPACE`, `CASE_SOURCE_DIR` and `CASE_INPUT`.
    - In a step: `STEP_ID`, and `STEP_INDEX`, which counts from 0.

    Its output is recorded in the run's `hooks/` folder, or in the trial's `transcripts/<key>/hooks.log`.

    Args:
        command: A line for bash, or a sync or async function of a `HookContext`.
        timeout: Seconds that it may take.
        description: A name for it in messages.
        on_failure: With "continue", the work goes on although the hook failed.
        condition: A bash command. The hook runs only if this exits with 0.

    Raises:
        ConfigError: An argument is not valid.
    """

    command: str | HookFunction
    timeout: float = field(default=120, kw_only=True)
    description: str = field(default="", kw_only=True, metadata={"identity": False})
    on_failure: Literal["fail", "continue"] = field(default="fail", kw_only=True)
    condition: str | None = field(default=None, kw_only=True)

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
        phase: [hooks] if isinstance(hooks, Hook | str) or callable(hooks) else list(hooks)
        for phase, hooks in given.items()
    }
    return {
        phase: tuple(hook if isinstance(hook, Hook) else Hook(hook) for hook in hooks)
        for phase, hooks in lists.items()
        if hooks
    }
