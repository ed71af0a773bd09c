"""What the proposer is told. All of it comes from the training cases."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from skilleval._core.errors import SkillEvalError
from skilleval._core.events import Transcript, with_results
from skilleval._core.logs import shorten
from skilleval._core.score import scored_only
from skilleval._record.review import Review
from skilleval._record.run import Run
from skilleval._record.trial import Trial
from skilleval.improve._outcomes import outcome
from skilleval.improve._reading import MOST_CHARACTERS, listed
from skilleval.improve._subject import Subject, Texts
from skilleval.judges._evidence.framing import Exhibit, fenced

_MOST_TRIALS = 12
_MOST_EVIDENCE = 40_000
_LONGEST_PART = 1500
_LONGEST_ERROR = 400

_EDITS = (
    'Give "edits". Each replaces "old", which must occur exactly once in that "file", with "new". '
    'An empty "old" adds "new" at the end.'
)
_TASKS = {
    "skill": (
        "Improve this Agent Skill. You may edit any file whose text is shown. Of the front matter of SKILL.md, only "
        f"the description may change. {_EDITS}"
    ),
    "description": (
        'Write a better "description" for this Agent Skill, of at most 1024 characters. An agent sees only the name '
        "and the description when it decides whether to load a skill, so say what it does and when to use it."
    ),
    "docs": f"Improve this documentation, which an agent consults as it works. {_EDITS}",
    "prompt": f"Improve this prompt. It is a template, so keep its fields. {_EDITS}",
}
_RULES = (
    "Find the cause that the failures share, and make one small change that would also help with requests that you "
    "have not seen: it will be tested on others. An edit that copies a case's request or expected answer is "
    'rejected. In "summary", say in one sentence what you changed and why.'
)


def shortfalls(run: Run) -> list[Trial]:
    """Each case's worst trial, where it fell short, the worst first."""
    scored = sorted(
        ((value, n) for n, trial in enumerate(run.trials) if (value := outcome(trial)) is not None),
    )
    worst: dict[str, Trial] = {}
    for value, n in scored:
        if value < 1 or run.trials[n].status == "failed":
            worst.setdefault(run.trials[n].case_id, run.trials[n])
    return list(worst.values())


def remarks(reviews: Sequence[Review], training: Collection[str], is_batch: bool) -> list[Exhibit]:
    """It blocks. In a batch, a trial's prompt and reply are those of every case, so they are left out."""
    return [
        Exhibit(
            "a reviewer's feedback",
            f"{'' if is_batch else _work(seen.trial)}\nThe reviewer: {seen.verdict or 'no verdict'}. {seen.note}",
        )
        for review in reviews
        for seen in review.trials
        if seen.trial.case_id in training and (seen.note or seen.verdict == "failed")
    ]


def question(subject: Subject, texts: Texts, run: Run, feedback: Sequence[Exhibit], earlier: Sequence[str]) -> str:
    """It blocks."""
    failures = [Exhibit("a trial that fell short", _failure(trial, run)) for trial in shortfalls(run)[:_MOST_TRIALS]]
    tried = [Exhibit("an earlier edit", edit) for edit in earlier]
    parts = [
        _TASKS[subject.target],
        *fenced([Exhibit(name, text) for name, text in texts.items()], 2 * MOST_CHARACTERS),
        *listed(subject.unshown),
        f"As it stands, it passes {run.tally} of its trials.",
        *fenced([*failures, *feedback, *tried], _MOST_EVIDENCE),
        _RULES,
    ]
    return "\n\n".join(parts)


def _failure(trial: Trial, run: Run) -> str:
    own = [
        sibling.status == "passed"
        for sibling in run.trials
        if sibling.case_id == trial.case_id and sibling.status != "error"
    ]
    return f"This request passed {sum(own)} of {len(own)} times.\n{trial_story(trial)}"


def trial_story(trial: Trial) -> str:
    """What was asked, what was done, and what the judges held against it. It blocks."""
    return "\n".join([_work(trial), *_reasons(trial)])


def _reasons(trial: Trial) -> Iterator[str]:
    if trial.error:
        yield f"Trouble: {shorten(trial.error, _LONGEST_PART)}"
    for name, score in scored_only(trial.scores).items():
        if score.value is not None and score.value is not True:
            result = "failed it" if score.value is False else f"gave {score.value:g}"
            scale = f" of {score.score_range[1]:g}" if score.score_range and score.value is not False else ""
            checks = "".join(f"\n- {check.text} {check.reason}" for check in score.checks if not check.passed)
            yield f'The judge "{name}" {result}{scale}: {shorten(score.reason + checks, _LONGEST_PART)}'


def _work(trial: Trial) -> str:
    outputs = trial.outputs
    parts = {"Request": trial.prompt, "Reply": outputs.reply}
    parts["Tool calls"] = "; ".join(f"{call.name} {dict(call.input)!s:.120}" for call in outputs.tool_calls)
    parts["Tool calls that failed"] = _failed_calls(outputs.transcript)
    parts["The end of its stderr"] = outputs["stderr"][-_LONGEST_ERROR:].strip()
    for path in list(outputs.files)[:3]:
        try:
            parts[f"File {path}"] = outputs.text(path)
        except SkillEvalError as error:
            parts[f"File {path}"] = f"({error})"
    return "\n".join(f"{label}: {shorten(text, _LONGEST_PART)}" for label, text in parts.items() if text)


def _failed_calls(transcript: Transcript) -> str:
    """Each different error once, by its end, where the cause usually is."""
    calls_by_error = {
        result.content[-_LONGEST_ERROR:].strip(): call
        for call, result in with_results(transcript)
        # A pipeline hides the exit code of a script that crashed.
        if result is not None and (result.is_error or "Traceback (most recent call last)" in result.content)
    }
    return "".join(f"\n- {call.name} {dict(call.input)!s:.120} gave: {error}" for error, call in calls_by_error.items())
