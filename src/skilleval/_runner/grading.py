"""From an attempt to a trial: asks every judge, and decides the status."""

from __future__ import annotations

import json
import traceback
from collections.abc import Mapping
from functools import partial

import anyio
from attrs import evolve, frozen

from skilleval._collect.outputs import Outputs, attempt_in
from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.effects import TrialJournal
from skilleval._core.errors import SkillEvalError, UnavailableError, describe
from skilleval._core.events import NO_USAGE
from skilleval._core.logs import shorten
from skilleval._core.score import TRIGGER, Check, Score, checked_value, to_score
from skilleval._io.scratch import ScratchDir
from skilleval._io.sync import call
from skilleval._record import wire
from skilleval._record.reward import Reward
from skilleval._record.scoring import trial_score
from skilleval._record.trial import Status, Trial
from skilleval._runner.meter import Meter
from skilleval._runner.plan import PlannedCase, Seat
from skilleval._runner.trigger import trigger_score
from skilleval.judges._base import BaseJudge, requirements_of
from skilleval.judges._context import Context
from skilleval.judges._expectations import Expectations

JUDGE_TIMEOUT = 300
_LONGEST_REASON = 8000
_NOT_JUDGED = "Not judged: the agent did not finish."


@frozen(kw_only=True)
class Hearing:
    """What judging one trial takes, besides its attempt."""

    outputs: Outputs
    reward: Reward | None
    site: ScratchDir
    ledger: TrialJournal
    known: Mapping[str, Score]
    """Scores that stand already."""


async def grade(planned: PlannedCase, attempt: Attempt, hearing: Hearing) -> Trial:
    scores: dict[str, Score] = {}
    if planned.info.should_trigger is not None:
        scores[TRIGGER] = trigger_score(planned.info.should_trigger, attempt.triggered)
    for name, seat in planned.judges.items():
        if attempt.ending == "finished":
            ctx = Context(planned.case, hearing.outputs, prompt=attempt.prompt, site=hearing.site)
            scores[name] = hearing.known.get(name) or await _metered(name, seat, ctx, hearing.ledger)
        else:
            # The sentences are kept, so that each counts against a rate of expectations.
            sentences = seat.judge.sentences if isinstance(seat.judge, Expectations) else ()
            forfeited = [Check(each, False, reason=_NOT_JUDGED) for each in sentences if attempt.ending in MEASURED]
            scores[name] = Score(None, _NOT_JUDGED, score_range=seat.judge.score_range, checks=forfeited)
    status, error = _status(attempt, scores)
    if status == "error" or not planned.judges:
        score = None
    else:
        score = trial_score(scores, hearing.reward) if attempt.ending == "finished" else 0.0
    return Trial(
        case_id=attempt.case_id,
        index=attempt.index,
        status=status,
        score=score,
        scores=scores,
        triggered=attempt.triggered,
        error=error,
        ending=attempt.ending,
        usage=attempt.usage,
        model=attempt.model,
        duration=attempt.duration,
        notes=attempt.notes,
    )


async def _metered(name: str, seat: Seat, ctx: Context, ledger: TrialJournal) -> Score:
    if not seat.is_paid:
        return await ask(seat.judge, ctx)
    meter = Meter(ledger, name)
    model = partial(meter.ask, seat.model) if seat.model else None
    agent = partial(meter.delegate, seat.agent) if seat.agent else None
    return evolve(await ask(seat.judge, evolve(ctx, model=model, agent=agent)), usage=meter.usage)


async def ask(judge: BaseJudge, ctx: Context) -> Score:
    """One judge's score. Whatever goes wrong in it is that judge's error, save what must stop the run."""
    timeout = JUDGE_TIMEOUT if judge.timeout is None else judge.timeout
    with anyio.move_on_after(timeout):
        try:
            if judge.step is not None:
                outputs = ctx.outputs.of_step(judge.step)
                ctx = evolve(ctx, outputs=outputs, prompt=attempt_in(outputs).prompt)
            if judge.when is not None and not await call(judge.when, ctx):
                return Score(None, "Skipped: its condition is false.")
            return _validated(to_score(await call(requirements_of(judge).call, ctx)), judge)
        except UnavailableError:
            raise
        except SkillEvalError as error:
            return Score(error=shorten(str(error), _LONGEST_REASON))
        except (Exception, SystemExit) as error:
            return Score(error=shorten(describe(error), _LONGEST_REASON), traceback=traceback.format_exc())
    return Score(error=f"The judge ran out of time after {timeout:g} s.")


def _validated(score: Score, judge: BaseJudge) -> Score:
    scale = score.score_range or judge.score_range
    if score.checks or score.samples or score.usage is not NO_USAGE:
        # What cannot be stored is this judge's error. Found later, it would end the run.
        parts = Score(checks=score.checks, samples=score.samples, usage=score.usage)
        wire.structure(json.loads(json.dumps(wire.unstructure(parts), allow_nan=False)), Score)
    if score.error is not None:
        return evolve(score, value=None, error=str(score.error), reason=str(score.reason))
    value = None if score.value is None else checked_value(score.value)
    if scale and value is not None and not isinstance(value, bool) and not scale[0] <= value <= scale[1]:
        error = f"The judge gave {value:g}, which is off its scale of {scale[0]:g} to {scale[1]:g}."
        return evolve(score, value=None, error=error, score_range=scale)
    return evolve(
        score, value=value, reason=shorten(str(score.reason), _LONGEST_REASON), score_range=scale, weight=judge.weight
    )


def _status(attempt: Attempt, scores: Mapping[str, Score]) -> tuple[Status, str | None]:
    if attempt.ending != "finished":
        return "failed" if attempt.ending in MEASURED else "error", attempt.error
    errors = "\n".join(f"{name}: {score.error}" for name, score in scores.items() if score.error is not None)
    if any(score.value is False for score in scores.values()):
        return "failed", errors or None
    if errors:
        return "error", errors
    if any(score.value is not None for score in scores.values()):
        return "passed", None
    skipped = " ".join(f"{name}: {score.reason}" for name, score in scores.items())
    return "error", f"Nothing judged this trial. {skipped or 'Give its case a judge or an expectation.'}"
