"""From an attempt to a trial: asks every judge, and decides the status."""

from __future__ import annotations

import traceback
from collections.abc import Collection, Mapping
from functools import partial
from itertools import count
from typing import Any, Literal, TypeAlias

import anyio.lowlevel
from anyio.from_thread import BlockingPortal
from attrs import asdict, evolve

from skilleval._collect.outputs import DamagedOutput, Outputs, attempt_in
from skilleval._collect.views import seen_by_judge
from skilleval._containers.image import Image
from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.chat import Model, Reply, Request
from skilleval._core.effects import Call, TrialJournal, journalled, judge_scope
from skilleval._core.errors import SkillEvalError, UnavailableError, describe, first_error
from skilleval._core.events import NO_USAGE, Event, Usage, total_usage
from skilleval._core.logs import HIDDEN_SKILL_USE_NOTE, UNREADABLE_OUTPUT_NOTE, shorten
from skilleval._core.score import TRIGGER, Check, Score, scored_only
from skilleval._core.wording import format_list
from skilleval._io.scratch import ScratchDir
from skilleval._io.supervision import within
from skilleval._io.sync import call_off_loop, in_thread, is_interrupt
from skilleval._record.named_scores import by_judge
from skilleval._record.redaction import Redactor
from skilleval._record.reward import Reward, trial_score
from skilleval._record.trial import Status, Trial
from skilleval._runner.job import Sandbox
from skilleval._runner.judge_results import LONGEST_REASON, read_named_results, read_result, validated
from skilleval._runner.plan.hashing import is_library_class
from skilleval._runner.plan.judge_models import BoundJudge
from skilleval._runner.plan.plan import PlannedCase
from skilleval.backends._base import Backend
from skilleval.backends._task import Settings, Task, settings_in_use
from skilleval.judges._agent import written_verdict
from skilleval.judges._base import BaseJudge, is_scored, options_of_judge
from skilleval.judges._context import Context, Judge, doubted
from skilleval.judges._expectations import Expectations
from skilleval.judges._redacted import knowing_secrets
from skilleval.models._journalled import ask_model

JUDGE_TIMEOUT = 300
_NOT_JUDGED = "Not judged: the agent did not finish."

_Result: TypeAlias = Score | Mapping[str, Score]
"""One score, or those of a dict by its keys."""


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
    image: Image | None,
) -> Trial:
    """Judges one stored attempt. A judge that has its scores in `known_scores` is not asked again."""
    attempt = attempt_in(outputs)
    scores: dict[str, Score] = {}
    unpriced: dict[Literal["agent", "judges"], None] = {"agent": None} if attempt.cost_is_partial else {}
    if planned.info.should_trigger is not None:
        scores[TRIGGER] = _trigger_score(planned.info.should_trigger, attempt)
    known = by_judge(known_scores)
    for name, bound in planned.judges.items():
        if not attempt.is_judged:
            scores[name] = _not_judged(bound, attempt)
        elif name in known:
            scores |= known[name]
        else:
            view = seen_by_judge(outputs, bound.needs.reads)
            ctx = Context(planned.case, view, prompt=attempt.prompt, site=scratch, sandbox=sandbox, image=image)
            calls = JudgeCalls(journal, name)
            with knowing_secrets(redactor.spellings_of):
                result = await _result_with_calls(bound, ctx, calls)
            own = _named(name, result, {*planned.judges, *scores, *known_scores}, redactor)
            scores |= _as_recorded(own, bound, calls)
            if calls.cost_is_partial:
                unpriced["judges"] = None
    status, error = _status(attempt, scores)
    if status == "error" or not planned.info.scored_judges:
        score = None
    else:
        score = trial_score(scores, reward) if attempt.is_judged else 0.0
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


def _trigger_score(should_trigger: bool, attempt: Attempt) -> Score:
    triggered = attempt.triggered
    doubts = [note for note in (HIDDEN_SKILL_USE_NOTE, UNREADABLE_OUTPUT_NOTE) if note in attempt.notes]
    if triggered is None and attempt.ending == "finished" and doubts:
        return Score(error=" ".join(["It is not known whether the skill was loaded.", *doubts]))
    if triggered is None:
        return Score(None, "Not measured: the agent reported no events, or was cut short.")
    happened = "The skill was loaded" if triggered else "The skill was not loaded"
    if triggered == should_trigger:
        return Score(True, f"{happened}, as expected.")
    return Score(False, f"{happened}, but should {'' if should_trigger else 'not '}have been.")


def _not_judged(bound: BoundJudge, attempt: Attempt) -> Score:
    judge = bound.judge
    # The sentences are kept, so that each counts against a rate of expectations.
    sentences = judge.sentences if isinstance(judge, Expectations) and attempt.ending in MEASURED else ()
    checks = [Check(sentence, False, reason=_NOT_JUDGED) for sentence in sentences]
    scale = options_of_judge(judge).score_range
    return Score(None, _NOT_JUDGED, score_range=scale, checks=checks, scored=bound.is_scored)


def _named(judge: str, result: _Result, taken: Collection[str], redactor: Redactor) -> dict[str, Score]:
    """A judge's scores by their names in the trial. `taken` are the names of other judges and their scores."""
    if isinstance(result, Score):
        return {judge: evolve(result, part_of=None)}
    scores: dict[str, Score] = {}
    for key, score in result.items():
        # A key may come from the agent's output, and the record redacts only values.
        name = f"{judge}.{redactor.text(key)}"
        if name in taken or name in scores:
            return {judge: Score(error=f'The name "{name}" is used twice. Rename the key, or one of the judges.')}
        scores[name] = evolve(score, part_of=judge)
    return scores


def _as_recorded(scores: Mapping[str, Score], bound: BoundJudge, calls: JudgeCalls) -> dict[str, Score]:
    """One judge's scores with what only the runner knows. Its usage goes on the first, so that it counts once."""
    recorded: dict[str, Score] = {}
    for name, score in scores.items():
        recorded[name] = score if bound.is_scored else evolve(score, scored=False)
        if bound.model is not None or bound.agent is not None:
            usage = calls.usage if len(recorded) == 1 else NO_USAGE
            recorded[name] = evolve(recorded[name], usage=usage, evidence_version=bound.evidence_version)
    return recorded


async def _result_with_calls(bound: BoundJudge, ctx: Context, calls: JudgeCalls) -> _Result:
    if bound.model is None and bound.agent is None:
        return await _result(bound, ctx)
    model = partial(calls.ask_model, bound.model) if bound.model else None
    agent = partial(calls.ask_agent, bound.agent) if bound.agent else None
    ctx = evolve(ctx, model=model, agent=agent)
    if is_library_class(type(bound.needs.call)) and not bound.calls.is_possible:
        return await _result(bound, ctx)
    try:
        # For `ask_sync`. Once it is closed, a judge's thread that ran out of time can spend nothing more.
        async with BlockingPortal() as portal:
            try:
                return await _result(bound, evolve(ctx, portal=portal))
            finally:
                await portal.stop(cancel_remaining=True)
    except BaseExceptionGroup as group:
        raise first_error(group) from None
    raise AssertionError("the portal is cancelled only after the judge has ended")


async def _result(bound: BoundJudge, ctx: Context) -> _Result:
    """What one judge says. Any fault in it is that judge's error, except an UnavailableError, which stops the run."""
    options = options_of_judge(bound.judge)
    timeout = JUDGE_TIMEOUT if options.timeout is None else options.timeout
    result = await within(timeout, _ask(bound.needs.call, options, ctx))
    return result or Score(error=f"The judge ran out of time after {timeout:g} s.")


async def _ask(judge: Judge, options: BaseJudge, ctx: Context) -> _Result:
    try:
        if options.step is not None:
            outputs = ctx.outputs.of_step(options.step)
            ctx = evolve(ctx, outputs=outputs, prompt=attempt_in(outputs).prompt)
        if options.when is not None and not await call_off_loop(options.when, ctx):
            return Score(None, "Skipped: its condition is false.")
        result = await call_off_loop(judge, ctx)
        if not isinstance(result, Mapping):
            return doubted(validated(read_result(result, scored=is_scored(options)), options), ctx)
        return {key: doubted(score, ctx) for key, score in read_named_results(result, options).items()}
    except UnavailableError:
        raise
    except DamagedOutput as error:
        return validated(Score(False, str(error)), options)
    except SkillEvalError as error:
        return Score(error=shorten(describe(error), LONGEST_REASON))
    except BaseException as error:
        await anyio.lowlevel.checkpoint_if_cancelled()
        if is_interrupt(error):
            raise
        return Score(error=shorten(describe(error), LONGEST_REASON), traceback=traceback.format_exc())


def _status(attempt: Attempt, scores: Mapping[str, Score]) -> tuple[Status, str | None]:
    if not attempt.is_judged:
        return "failed" if attempt.ending in MEASURED else "error", attempt.error
    recorded = [name for name, score in scores.items() if not score.scored]
    scores = scored_only(scores)
    errors = "\n".join(f"{name}: {score.error}" for name, score in scores.items() if score.error is not None)
    if any(score.value is False for score in scores.values()):
        return "failed", errors or None
    if errors:
        return "error", errors
    if any(score.value is not None for score in scores.values()):
        return "passed", None
    skipped = " ".join(f"{name}: {score.reason}" for name, score in scores.items())
    if recorded and not skipped:
        skipped = f"These are only recorded: {format_list(recorded)}. Add a judge that counts."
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
