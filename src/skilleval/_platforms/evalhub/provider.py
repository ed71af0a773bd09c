"""The entry point of an EvalHub provider. It can be imported without EvalHub's SDK."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Unpack

from skilleval._core.errors import missing_extra
from skilleval._io.files import StrPath
from skilleval._record.run import Run
from skilleval._runner.schedule.options import KeywordsWithoutBackend
from skilleval._suite.config import Config
from skilleval.backends._base import AnyBackend


def evalhub(
    suites: Mapping[str, Config | StrPath],
    agents: Mapping[str, AnyBackend | str] | Callable[[str, str], AnyBackend],
    *,
    max_trials: int = 10,
    **options: Unpack[KeywordsWithoutBackend],
) -> Run:
    """Runs the job that EvalHub started this process for, and reports to EvalHub. It blocks. Needs the `evalhub` extra.

    The metrics are `gate_passed` (1 or 0), `pass_rate`, `mean_score`, `passed`, `measured` and `errors`. Each judge has
    `judge/<name>/errors` and, if there are none, its `pass_rate` and `mean`. `cost_usd` or `estimated_cost_usd` is
    there only if the whole cost is known and no trial was reused.

    Args:
        suites: Each benchmark's id -> its Config, or the path to load one from.
        agents: Each model name that a job may give -> its backend. The job's URL is then not used. Or a function
            from the job's model name and URL to a backend. Whoever submits the job chooses those two, so check them
            before you send a key there.
        max_trials: The most trials for each case that a job may ask for.
        options: Those of a Runner, apart from `backend`. A job cannot change them.

    Returns:
        The run, green or red, once its metrics have been sent.

    Raises:
        ConfigError: The job or the suite is wrong. EvalHub shows the job as failed, with this message.
        SkillEvalError: A part of the run could not be measured. The job is failed too, and has no metrics.
    """
    try:
        from skilleval._platforms.evalhub.adapter import Adapter
    except ImportError:
        raise missing_extra("evalhub", "Running a job for EvalHub") from None
    return Adapter(suites, agents, max_trials, options).serve()
