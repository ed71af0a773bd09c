"""Searching for a better version on some cases, and testing the winner once on the others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from math import comb
from typing import Any

from attrs import define, evolve, field, frozen

from skilleval._compare.comparison import ALPHA, Comparison, compare, decisive_skips
from skilleval._compare.history import History
from skilleval._compare.sentences import p_text
from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, SkillEvalError, require_int, warn
from skilleval._core.events import known_sum
from skilleval._core.paths import as_paths
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import StrPath, sha256
from skilleval._io.json_data import json_bytes
from skilleval._io.progress import announce
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread
from skilleval._record.attempt_index import withdraw_attempts
from skilleval._record.review import Review
from skilleval._record.run import Run, has_cost_gaps
from skilleval._runner.plan.judge_models import AnyModel
from skilleval._runner.runner import Runner, options_of
from skilleval._runner.schedule.open_run import checked_run_id, new_run_id
from skilleval._runner.schedule.shared_runs import try_upload
from skilleval.improve._author import Author, Unusable, open_author
from skilleval.improve._checkpoint import Checkpoint, open_checkpoint
from skilleval.improve._inspecting import usual_model, with_answers_hidden
from skilleval.improve._optimization import Attempt, Optimization
from skilleval.improve._outcomes import SCREEN, gain, outcomes
from skilleval.improve._pasting import Giveaways
from skilleval.improve._proposal import question, remarks, shortfalls
from skilleval.improve._subject import Subject, Target, Texts, diff_of, subject_of
from skilleval.judges._evidence.framing import Exhibit
from skilleval.stats import Difference

_ROUNDING = 1e-9


async def optimize(
    runner: Runner,
    *,
    model: AnyModel | None = None,
    target: Target | None = None,
    docs: StrPath | Iterable[StrPath] | None = None,
    feedback: Review | Iterable[Review] = (),
    iterations: int = 5,
    trials: int = 3,
    holdout: float = 0.4,
    seed: int = 0,
    history: History | StrPath | None = None,
    run_id: str | None = None,
) -> Optimization:
    """Asks a model for edits to a skill, and tests the best one on cases that the model never saw.

    It works on copies. Call `apply()` on the result to change your files. The held-out test never reuses earlier
    trials. Once there is an edit worth testing, the search ends early enough to leave money for the test. A job that
    has begun its test proposes no more edits, even when it is resumed.

    Args:
        runner: The runner of the suite. Its `max_cost_usd` covers the agent, the judges and the proposing model.
        model: The model that proposes edits: a model, its name, or an agent program. The default is the judge model of
            the runner, the config or `EVAL_JUDGE_MODEL`, or else an installed agent program.
        target: What to edit, up to 120,000 characters. "skill" is SKILL.md and the skill's other text files, including
            scripts, but not dot files, `hooks/` or fixtures. In front matter, only the skill's description may change.
            "description" is that description alone. "docs" and "prompt" are for a config with no skill. The default is
            the skill, or else the docs, or else the prompt.
        docs: The files or folders that may be edited. The default is the prose files among the config's `resources`. A
            case's fixtures and goldens are never edited.
        feedback: One or more results of `run.review()`.
        iterations: The most edits to propose.
        trials: The number of trials of each case, in each run.
        holdout: The share of the cases to hold out, for `Dataset.split`.
        seed: The seed for `Dataset.split`.
        history: The `History` that gets every attempt, or its folder. Only a confirmed edit becomes its best version.
            The default is `<runs_dir>/<run_id>-history`.
        run_id: The id of the job. Give that of an unfinished job to resume it, without paying for anything twice.

    Returns:
        The attempts, the held-out test and any improvement.

    Raises:
        ConfigError: An argument is not valid, there is nothing to edit, or the suite is too small to show a gain.
        UnavailableError: The agent or a model cannot be used.
    """
    if not isinstance(runner, Runner):
        raise ConfigError(f"runner: {runner!r:.60} is not a Runner. Give Runner(config, backend=...).")
    reviews = list(feedback) if isinstance(feedback, Iterable) else [feedback]
    if not all(isinstance(review, Review) for review in reviews):
        raise ConfigError("feedback: give what run.review() gives, or a list of those.")
    require_int("iterations", iterations)
    name = checked_run_id(run_id or new_run_id(runner.config.name))
    config = await in_thread(with_answers_hidden, runner.config)
    training, held_out = config.dataset.split(holdout, seed=seed)
    _check_power(len(held_out), require_int("trials", trials))
    book = history if isinstance(history, History) else History(history or runner.runs_dir / f"{name}-history")
    async with temporary_folder() as scratch:
        subject = await in_thread(subject_of, config, target, None if docs is None else as_paths(docs), scratch)
        settings = {
            "the target": subject.target,
            "the text to edit": sha256(json_bytes(subject.identity)),
            "the split of the cases": [[case.id for case in part] for part in (training, held_out)],
            "trials": trials,
        }
        async with (
            open_checkpoint(runner.runs_dir, name, settings) as checkpoint,
            open_author(model or usual_model(runner), checkpoint.answers) as proposer,
        ):
            search = Search(
                runner=runner,
                subject=subject,
                checkpoint=checkpoint,
                proposer=proposer,
                giveaways=await in_thread(Giveaways, config.dataset, subject.original),
                feedback=await in_thread(remarks, reviews, {case.id for case in training}, config.mode == "batch"),
                training=training,
                held_out=held_out,
                trials=trials,
                history=book,
                run_id=name,
            )
            most = search.round_trials * iterations + (len(training) + 2 * len(held_out)) * trials
            announce(
                f"optimize takes at most {pluralize(most, 'trial')} and {pluralize(iterations, 'proposal')}, with "
                f"{len(training)} training and {len(held_out)} held-out cases. Its run_id is {name}."
            )
            return await search.result(iterations)


def _check_power(cases: int, trials: int) -> None:
    enough = next(n for n in count(1) if comb(2 * n, n) ** cases >= 1 / ALPHA - _ROUNDING)
    if trials < enough:
        raise ConfigError(
            f"With {pluralize(cases, 'held-out case')} and trials={trials}, the suite is too small: no edit could "
            f"be shown to be better. Use trials={enough} or more, or add cases."
        )


class Stopped(Exception):
    """The job can go no further for now."""


@frozen
class Best:
    """The best version so far."""

    texts: Texts
    run: Run
    """On the training cases."""
    version: str


@define(kw_only=True)
class Search:
    """One `optimize` job. A resumed job goes through the same steps, and finds its answers and trials stored."""

    runner: Runner
    subject: Subject
    checkpoint: Checkpoint
    proposer: Author
    giveaways: Giveaways
    feedback: Sequence[Exhibit]
    training: Sequence[Case]
    held_out: Sequence[Case]
    trials: int
    history: History
    run_id: str

    _runs: list[Run] = field(factory=list, init=False)
    _attempts: list[Attempt] = field(factory=list, init=False)
    _told: list[str] = field(factory=list, init=False)
    """What the proposer may know of the attempts."""
    _tried: list[Texts] = field(factory=list, init=False)
    _version_notes: dict[str, str] = field(factory=dict, init=False)
    _notes: list[str] = field(factory=list, init=False)

    @property
    def round_trials(self) -> int:
        return len(self.training) * self.trials * (2 if self.subject.target == "docs" else 1)

    async def result(self, iterations: int) -> Optimization:
        original = self.subject.original
        texts: Texts = {}
        difference = comparison = stop_reason = None
        try:
            start = await self._start()
            best = await self._search(start, iterations)
            if best is not start:
                is_better, difference, comparison = await self._confirm(start, best)
                texts = {name: text for name, text in best.texts.items() if is_better and text != original[name]}
        except Stopped as stopped:
            stop_reason = str(stopped)
        if errors := sum(run.tally.errors for run in self._runs):
            self._notes.append(f"{pluralize(errors, 'trial')} could not be measured and do not count.")
        if self.runner.max_cost_usd is not None and any(usage.cost_usd is None for usage in self.proposer.usages):
            warn(f"{self.proposer.name} reports no cost, so max_cost_usd could not count the proposals.")
        has_unknown_cost = self.proposer.has_unknown_cost or any(map(has_cost_gaps, self._runs))
        return Optimization(
            target=self.subject.target,
            improved=bool(texts),
            texts=texts,
            attempts=tuple(self._attempts),
            training=tuple(case.id for case in self.training),
            held_out=tuple(case.id for case in self.held_out),
            difference=difference,
            comparison=comparison,
            history=self.history,
            cost_usd=self._spent,
            cost_is_partial=self._spent is not None and has_unknown_cost,
            cost_is_estimate=self.proposer.cost_is_estimate or any(run.cost_is_estimate for run in self._runs),
            stop_reason=stop_reason,
            notes=tuple(self._notes),
            run_id=self.run_id,
            original=original,
            sources=self.subject.sources,
        )

    async def _start(self) -> Best:
        texts = self.subject.original
        run = await self.subject.run(self._within_budget(), texts, self.training, self.trials, f"{self.run_id}-start")
        await in_thread(self.checkpoint.save)
        self._count(run)
        if not outcomes(run):
            why = next((trial.error for trial in run.trials if trial.error), "")
            raise SkillEvalError(f"No training case could be measured, so there is nothing to go on. {why}".strip())
        self._tried.append(texts)
        is_first = await in_thread(lambda: self.history.current_best is None)
        return Best(texts, run, await self._record(run, "The original, on the training cases.", promote=is_first))

    async def _search(self, start: Best, iterations: int) -> Best:
        best, closed_after = start, self.checkpoint.closed_after
        if closed_after is not None and iterations > closed_after:
            self._notes.append("The search ended when the held-out test began. More iterations need a new run_id.")
        for number in range(1, (iterations if closed_after is None else closed_after) + 1):
            scope = f"proposal-{number}"
            if not await in_thread(self.checkpoint.answers.has, scope):
                if not shortfalls(best.run) and (best is not start or not self.feedback):
                    break
                if best is not start and not self._affords(start, self.round_trials + self._test_trials):
                    self._notes.append("The search ended early, to leave money for the held-out test.")
                    break
                if self._left is not None and self._left <= _ROUNDING:
                    raise Stopped(self._ceiling_reached)
            best = await self._attempt(number, scope, best)
        return best

    async def _attempt(self, number: int, scope: str, best: Best) -> Best:
        def read(answer: Mapping[str, Any]) -> tuple[str, Texts]:
            return " ".join(answer["summary"].split()), self.subject.edited(best.texts, answer)

        asked = await in_thread(question, self.subject, best.texts, best.run, self.feedback, self._told)
        try:
            summary, texts = await self.proposer.ask(asked, self.subject.schema, read, scope)
        except Unusable as error:
            return await self._reject(Attempt(number=number, summary="", status="rejected", reason=str(error)), best)
        except SkillEvalError as error:
            warn(f"optimize stopped early. The proposer failed: {error}")
            raise Stopped(f"The proposer failed: {str(error).rstrip('.')}.") from None
        reason, diff = "It changes nothing, or was tried before.", diff_of(best.texts, texts)
        attempt = Attempt(number=number, summary=summary, status="rejected", reason=reason, diff=diff)
        if texts in self._tried:
            return await self._reject(attempt, best)
        self._tried.append(texts)
        if pasted := self.giveaways.pasted(texts):
            attempt = evolve(attempt, reason=f'It pastes "{pasted[1]:.60}" from the case {pasted[0]}.')
            # That case may be a held-out one.
            return await self._reject(attempt, best, "It copies a case's request or answer.")
        old, new = await self._train(best, texts, f"{self.run_id}-edit{number}")
        # The edit that wins here is partly the luckiest, so these trials would flatter it in a later comparison.
        for run in (new,) if old is best.run else (old, new):
            await in_thread(withdraw_attempts, run.path)
            store = options_of(self.runner).store
            if store and (fault := await in_thread(try_upload, run.path, store)):
                warn(fault)
        is_kept, difference = await in_thread(gain, outcomes(old), outcomes(new), SCREEN)
        attempt = evolve(attempt, status="kept" if is_kept else "dropped", reason=_figures(difference), run=new)
        note = f"Attempt {number}, {attempt.status}: {summary} {attempt.reason}"
        # A history keeps copies of skills alone.
        version = await self._record(new, note if new.info.skill else f"{note}\n{diff}")
        self._add(evolve(attempt, version=version))
        return Best(texts, new, version) if is_kept else best

    async def _train(self, best: Best, texts: Texts, run_id: str) -> tuple[Run, Run]:
        runner, subject = self._within_budget(), self.subject
        if subject.target == "docs":
            old, new = await subject.run_both(runner, best.texts, texts, self.training, self.trials, run_id)
            self._count(old, new)
            return old, new
        self._count(new := await subject.run(runner, texts, self.training, self.trials, run_id))
        return best.run, new

    async def _reject(self, attempt: Attempt, best: Best, told: str | None = None) -> Best:
        """With no run of its own, it goes into the note of the version that it was made from."""
        self._add(attempt, told)
        note = f"Attempt {attempt.number}, rejected: {attempt.summary} {attempt.reason}"
        await self._record(best.run, f"{self._version_notes[best.version]}\n{note}")
        return best

    def _add(self, attempt: Attempt, told: str | None = None) -> None:
        self._attempts.append(attempt)
        self._told.append(f"{attempt.summary}\n{attempt.diff}It was {attempt.status}. {told or attempt.reason}")

    async def _confirm(self, start: Best, best: Best) -> tuple[bool, Difference, Comparison]:
        self.checkpoint.closed_after = len(self._attempts)
        await in_thread(self.checkpoint.save)
        # Stored trials of these cases may be the very ones that led to the search, or to an earlier confirmation.
        runner = self._within_budget().evolve(reuse=False)
        old, new = await self.subject.run_both(
            runner, start.texts, best.texts, self.held_out, self.trials, f"{self.run_id}-test"
        )
        self._count(old, new)
        is_better, difference = await in_thread(gain, outcomes(old), outcomes(new), ALPHA)
        comparison = await in_thread(compare, old, new)
        if lost := [case_id for case_id in outcomes(old) if case_id not in outcomes(new)]:
            self._notes.append(f"The edit could not be measured on {format_list(lost)}, so it cannot be called better.")
        gate = await in_thread(lambda: comparison.gate)
        if is_better and gate.exit_code == 1:
            is_better = False
            self._notes += ("It gains in one way and loses in another.", *gate.reasons)
        if is_better and (skipped := decisive_skips(comparison)):
            is_better = False
            self._notes.append(f"The edit scores higher only by skipping {format_list(skipped)}.")
        note = f"{best.version} again, on the held-out cases: {'confirmed' if is_better else 'not confirmed'}."
        version = await self._record(comparison, note, promote=is_better)
        # The history's own test leaves the trigger check out.
        if is_better and await in_thread(lambda: self.history.current_best) == start.version:
            await in_thread(self.history.promote, version)
        return is_better, difference, comparison

    async def _record(self, run: Run | Comparison, note: str, *, promote: bool = False) -> str:
        add = partial(self.history.add, run, note=note, promote="verdict" if promote else "never")
        version = (await in_thread(add)).version
        self._version_notes[version] = note
        return version

    def _count(self, *runs: Run) -> None:
        self._runs += runs
        if unfinished := next((run for run in runs if run.state != "finished"), None):
            is_spent = self._left is not None and self._left <= _ROUNDING
            raise Stopped(self._ceiling_reached if is_spent else unfinished.info.stop_reason or "It was interrupted.")

    @property
    def _spent(self) -> float | None:
        return known_sum((self.proposer.cost_usd, *(run.cost_usd for run in self._runs)))

    @property
    def _left(self) -> float | None:
        ceiling = self.runner.max_cost_usd
        return None if ceiling is None else max(0.0, ceiling - (self._spent or 0))

    @property
    def _ceiling_reached(self) -> str:
        return f"It has spent ${self._spent or 0:.4g}, and max_cost_usd is ${self.runner.max_cost_usd:g}. Raise that."

    @property
    def _test_trials(self) -> int:
        return 2 * len(self.held_out) * self.trials

    def _within_budget(self) -> Runner:
        return self.runner.evolve(max_cost_usd=self._left)

    def _affords(self, start: Best, trials: int) -> bool:
        proposal = (self.proposer.cost_usd or 0) / len(self._attempts)
        reused = sum(trial.usage.cost_usd or 0 for trial in start.run.trials if trial.reused_from)
        per_trial = ((start.run.cost_usd or 0) + reused) / len(start.run.trials)
        return self._left is None or self._left >= proposal + trials * per_trial


def _figures(difference: Difference) -> str:
    if difference.left_out:
        return f"{format_list(difference.left_out)} could not be measured in one of the versions."
    return f"{(difference.delta or 0) * 100:+.0f} points on the training cases ({p_text(difference.p_value)})."
