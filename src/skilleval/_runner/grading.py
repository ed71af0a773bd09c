"""From an attempt to a trial: asks every judge, and decides the status."""

from __future__ import annotations

import json
import math
import traceback
from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any, Literal

import anyio.lowlevel
from attrs import asdict, evolve

from skilleval._collect.outputs import DamagedOutput, Outputs, attempt_in
from skilleval._collect.views import seen_by_judge
from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.chat import Model, Reply, Request
from skilleval._core.effects import Call, TrialJournal, journalled, judge_scope
from skilleval._core.errors import SkillEvalError, UnavailableError, describe
from skilleval._core.events import NO_USAGE, Event, Usage, total_usage
from skilleval._core.logs import shorten
from skilleval._core.score import TRIGGER, Check, Score, checked_value, to_score
from skilleval._io.scratch import ScratchDir
from skilleval._io.supervision import within
from skilleval._io.sync import call_off_loop, in_thread, is_interrupt
from skilleval._record import wire
from skilleval._record.redaction import Redactor
from skilleval._record.reward import Reward, trial_score
from skilleval._record.trial import Status, Trial
from skilleval._runner.job import Sandbox
from skilleval._runner.plan.judge_models import BoundJudge
from skilleval._runner.plan.plan import PlannedCase
from skilleval.backends._base import Backend
from skilleval.backends._task import Settings, Task, settings_in_use
from skilleval.judges._agent import written_verdict
from skilleval.judges._base import BaseJudge, options_of_judge
from skilleval.judges._context import Context, Judge, doubted
from skilleval.judges._expectations import Expectations
from skilleval.judges._redacted import knowing_secrets
from skilleval.models._journalled import ask_model

JUDGE_TIMEOUT = 300
_LONGEST_REASON = 8000
_NOT_JUDGED = "Not judged: the agent did not finish."


async def grade(
    planned: PlannedCase,
    outputs: Outputs,
    *,
    known_scores: Mapping[str, Score],
    reward: Reward | None,
    redactor: Redactor,
    journal: TrialJournal,
    scratch: ScratchDir,
    sandbox: Sandbox | None,
) -> Trial:
    """Judges one stored attempt. A judge that has a score in `known_scores` is not asked again."""
    attempt = attempt_in(outputs)
    scores: dict[str, Score] = {}
    unpriced: dict[Literal["agent", "judges"], None] = {"agent": None} if attempt.cost_is_partial else {}
    if planned.info.should_trigger is not None:
        scores[TRIGGER] = _trigger_score(planned.info.should_trigger, attempt.triggered)
    for name, bound in planned.judges.items():
        if attempt.ending == "finished":
            view = seen_by_judge(outputs, bound.needs.reads)
            ctx = Context(planned.case, view, prompt=attempt.prompt, site=scratch, sandbox=sandbox)
            calls = JudgeCalls(journal, name)
            with knowing_secrets(redactor.spellings_of):
                scores[name] = known_scores.get(name) or await _score_with_usage(bound, ctx, calls)
            if calls.cost_is_partial:
                unpriced["judges"] = None
        else:
            scores[name] = _not_judged(bound.judge, attempt)
    status, error = _status(attempt, scores)
    if status == "error" or not planned.judges:
        score = None
    else:
        score = trial_score(scores, reward) if attempt.ending == "finished" else 0.0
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
        unpriced=tuple(unpriced),
        model=attempt.model,
        models=attempt.models,
        traceback=attempt.traceback,
        duration=attempt.duration,
        notes=(*attempt.notes, *_unseen_notes(scores)),
        reused_from=attempt.reused_from,
    )


def _unseen_notes(scores: Mapping[str, Score]) -> list[str]:
    names_by_gaps: dict[tuple[str, ...], list[str]] = {}
    for name, score in scores.items():
        if score.unseen:
            names_by_gaps.setdefault(score.unseen, []).append(name)
    return [f"Not seen by the judge {', '.join(names)}: {'; '.join(gaps)}." for gaps, names in names_by_gaps.items()]


def _trigger_score(should_trigger: bool, triggered: bool | None) -> Score:
    if triggered is None:
        return Score(None, "Not measured: the agent reported no events, or was cut short.")
    happened = "The skill was loaded" if triggered else "The skill was not loaded"
    if triggered == should_trigger:
        return Score(True, f"{happened}, as expected.")
    return Score(False, f"{happened}, but should {'' if should_trigger else 'not '}have been.")


def _not_judged(judge: BaseJudge, attempt: Attempt) -> Score:
    # The sentences are kept, so that each counts against a rate of expectations.
    sentences = judge.sentences if isinstance(judge, Expectations) and attempt.ending in MEASURED else ()
    checks = [Check(sentence, False, reason=_NOT_JUDGED) for sentence in sentences]
    return Score(None, _NOT_JUDGED, score_range=options_of_judge(judge).score_range, checks=checks)


async def _score_with_usage(bound: BoundJudge, ctx: Context, calls: JudgeCalls) -> Score:
    if bound.model is None and bound.agent is None:
        return await _score(bound, ctx)
    model = partial(calls.ask_model, bound.model) if bound.model else None
    agent = partial(calls.ask_agent, bound.agent) if bound.agent else None
    score = await _score(bound, evolve(ctx, model=model, agent=agent))
    return evolve(score, usage=calls.usage, evidence_version=bound.evidence_version)


async def _score(bound: BoundJudge, ctx: Context) -> Score:
    """One judge's score. Any fault in it is that judge's error, except an UnavailableError, which stops the run."""
    options = options_of_judge(bound.judge)
    timeout = JUDGE_TIMEOUT if options.timeout is None else options.timeout
    score = await within(timeout, _ask(bound.needs.call, options, ctx))
    return score or Score(error=f"The judge ran out of time after {timeout:g} s.")


async def _ask(judge: Judge, options: BaseJudge, ctx: Context) -> Score:
    try:
        if options.step is not None:
            outputs = ctx.outputs.of_step(options.step)
            ctx = evolve(ctx, outputs=outputs, prompt=attempt_in(outputs).prompt)
        if options.when is not None and not await call_off_loop(options.when, ctx):
            return Score(None, "Skipped: its condition is false.")
        return doubted(_validated(to_score(await call_off_loop(judge, ctx)), options), ctx)
    except UnavailableError:
        raise
    except DamagedOutput as error:
        return _validated(Score(False, str(error)), options)
    except SkillEvalError as error:
        return Score(error=shorten(describe(error), _LONGEST_REASON))
    except BaseException as error:
        await anyio.lowlevel.checkpoint_if_cancelled()
        if is_interrupt(error):
            raise
        return Score(error=shorten(describe(error), _LONGEST_REASON), traceback=traceback.format_exc())


def _validated(score: Score, judge: BaseJudge) -> Score:
    scale = score.score_range or judge.score_range
    _check_storable(score)
    if score.error is not None:
        return evolve(score, value=None, error=str(score.error), reason=str(score.reason))
    value = None if score.value is None else checked_value(score.value)
    if scale and value is not None and not isinstance(value, bool) and not scale[0] <= value <= scale[1]:
        error = f"The judge gave {value:g}, which is off its scale of {scale[0]:g} to {scale[1]:g}."
        return evolve(score, value=None, error=error, reason=str(score.reason), score_range=scale)
    reason = shorten(str(score.reason), _LONGEST_REASON)
    return evolve(score, value=value, reason=reason, score_range=scale, weight=judge.weight * score.weight)


def _check_storable(score: Score) -> None:
    """What cannot be stored or added up is this judge's error. Found later, it would end the run."""
    if not isinstance(score.unseen, tuple) or not all(isinstance(part, str) for part in score.unseen):
        raise SkillEvalError(f"A Score's unseen must be a tuple of strings, not {score.unseen!r:.40}.")
    if not isinstance(score.weight, int | float) or checked_value(score.weight) < 0:
        raise SkillEvalError(f"A Score's weight must be a number, 0 or more, not {score.weight!r:.40}.")
    for end in score.score_range or ():
        if end not in (-math.inf, math.inf):
            checked_value(end)
    if score.checks or score.samples or score.usage is not NO_USAGE or score.traceback is not None:
        parts = Score(checks=score.checks, samples=score.samples, usage=score.usage, traceback=score.traceback)
        wire.structure(json.loads(json.dumps(wire.unstructure(parts), allow_nan=False)), Score)
        for amount in filter(None, (*score.samples, *asdict(score.usage).values())):
            checked_value(amount)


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


class JudgeCalls:
    """The paid calls of one judge on one trial. Each is written in the journal, and its usage is added up."""

    def __init__(self, journal: TrialJournal, judge_name: str) -> None:
        self._journal = journal
        self._usages: list[Usage] = []
        self._cut_off = 0
        # Numbered, so that samples of the same request are never served from one answer.
        self._scopes = (f"{judge_scope(judge_name)}{number}" for number in count(1))

    @property
    def usage(self) -> Usage:
        return total_usage(self._usages)

    @property
    def cost_is_partial(self) -> bool:
        return bool(self._cut_off) or any(usage.cost_usd is None for usage in self._usages)

    async def ask_model(self, model: Model, request: Request) -> Reply:
        try:
            reply = await ask_model(model, request, self._journal, next(self._scopes))
        except anyio.get_cancelled_exc_class():
            self._cut_off += 1
            raise
        self._usages.append(reply.usage)
        return reply

    async def ask_agent(self, agent: Backend, task: Task) -> str:
        """An agent that cannot be limited to a list of tools is asked to be read-only instead."""
        events: list[Event] = []
        honoured = {name: getattr(task.settings, name) for name in settings_in_use(task.settings) & set(agent.supports)}
        task = evolve(task, settings=Settings(**honoured), read_only="allow" not in honoured, emit=events.append)

        async def send() -> Any:
            reply = await agent(task)
            answer = await in_thread(written_verdict, task.workspace) or reply or ""
            return {"answer": answer, "usage": asdict(total_usage(events))}

        entry = Call(kind="model", name=agent.name, request=task.prompt, scope=next(self._scopes))
        try:
            result = await journalled(self._journal, entry, send)
        except BaseException:
            # An agent that broke or ran out of time was paid for too.
            self._usages.append(total_usage(events))
            raise
        self._usages.append(Usage(**result["usage"]))
        return str(result["answer"])
