"""The judges of a Harbor task. Its verifier ran when the agent ended, so they read only the stored result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean

from attrs import field, frozen

from skilleval._collect.outputs import attempt_in
from skilleval._core.attempt import Verification
from skilleval._core.errors import SkillEvalError
from skilleval._core.harbor import REWARD, Script
from skilleval._core.score import Score
from skilleval._core.wording import format_list
from skilleval._io.files import display_path
from skilleval._io.scripts import script_digest
from skilleval.judges._base import BaseJudge
from skilleval.judges._context import Context

_SCALE = (0, 1)


@frozen
class Verifier(BaseJudge):
    """Gives a task's reward as "verifier.reward", and records the other numbers of its reward.json."""

    script: Script
    name: str = field(default="verifier", kw_only=True)

    def __call__(self, ctx: Context, /) -> dict[str, Score]:
        verification = _verification(ctx, self.script)
        others = {key: Score(value, weight=0) for key, value in verification.rewards.items() if key != REWARD}
        is_mean = REWARD not in verification.rewards and len(others) > 1
        reason = f"The mean of {format_list(others)}." if is_mean else ""
        return {REWARD: Score(reward_of(verification.rewards), reason, score_range=_SCALE), **others}

    def _sources(self) -> Iterable[Path]:
        return [self.script.folder]


@frozen
class Solved(BaseJudge):
    """Passes when a task's reward is 1, and has the verifier's tests as its checks. It adds nothing to the score."""

    script: Script
    name: str = field(default="solved", kw_only=True)
    weight: float = field(default=0, kw_only=True, repr=False)

    def __call__(self, ctx: Context, /) -> Score:
        try:
            verification = _verification(ctx, self.script)
        except SkillEvalError:
            return Score(None, "There is no reward to go by.")  # The Verifier has the error.
        reward = reward_of(verification.rewards)
        failed = [test.text for test in verification.tests if not test.passed]
        reason = f"The reward is {reward:g}."
        if failed:
            reason += f" {len(failed)} of {len(verification.tests)} tests failed: {format_list(failed)}."
        elif reward < 1 and verification.output:
            reason += f" The verifier's output ends:\n{verification.output}"
        return Score(reward >= 1, reason, checks=verification.tests)


def reward_of(rewards: Mapping[str, float]) -> float:
    """The one number that is the score: the one called "reward", or else the mean."""
    return float(rewards[REWARD]) if REWARD in rewards else fmean(rewards.values())


def _verification(ctx: Context, script: Script) -> Verification:
    verification = attempt_in(ctx.outputs).verification
    if verification is None:
        raise SkillEvalError("The verifier did not run on this attempt, and its container is gone. Run the task again.")
    if verification.digest != script_digest(script):
        raise SkillEvalError(
            f"{display_path(script.folder)} or the [verifier] table has changed since this attempt was verified, and "
            "its container is gone. Run the task again."
        )
    return verification
