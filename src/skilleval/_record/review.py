"""What a reviewer said of a run's trials, and how far each judge agrees."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from attrs import field, frozen

import skilleval
from skilleval._core.data import Serializable, Shape
from skilleval._core.display import Displayed
from skilleval._core.errors import ConfigError, Problem, nearest, raise_problems, suggest, warn
from skilleval._core.score import TRIGGER, Score, fraction
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import StrPath, display_path
from skilleval._parsing.reading import decode_file
from skilleval._record.trial import Trial

FEEDBACK = "feedback.json"
FEEDBACK_FORMAT = 1

_KEYS = ("run_id", "case_id", "trial", "verdict", "judges", "note")
_VERDICTS = ("passed", "failed")
_SAVE_IT = 'Use the file that "Save feedback" in the report gives.'


@frozen
class Agreement(Serializable):
    """How often one judge agreed with the reviewer.

    Attributes:
        agreed: How many trials they agreed on.
        too_lenient: How many trials the judge passed and the reviewer failed.
        too_strict: How many trials the judge failed and the reviewer passed.
    """

    agreed: int
    too_lenient: int
    too_strict: int

    @property
    def reviewed(self) -> int:
        """How many trials have a review that says something about this judge."""
        return self.agreed + self.too_lenient + self.too_strict

    @property
    def rate(self) -> float | None:
        """The share of those trials on which they agreed. None if there is no such trial."""
        return self.agreed / self.reviewed if self.reviewed else None

    def __str__(self) -> str:
        return f"{self.agreed}/{self.reviewed} ({self.rate:.0%})" if self.reviewed else "not reviewed"


@frozen
class TrialReview(Serializable):
    """What the reviewer said about one trial.

    Attributes:
        trial: The trial.
        verdict: The reviewer's verdict, if they gave one.
        note: The reviewer's note.
        judges: Judge name -> whether it should have passed, where the reviewer said so.
    """

    trial: Trial
    verdict: Literal["passed", "failed"] | None = None
    note: str = ""
    judges: Mapping[str, bool] = field(factory=dict)

    @property
    def overruled(self) -> bool:
        """Whether the reviewer disagrees with the trial's status, or with a judge that they marked."""
        said = _opinions(self.trial)
        differs = any(said.get(name, wanted) != wanted for name, wanted in self.judges.items())
        return differs or self.verdict not in (None, self.trial.status)

    def _wanted(self) -> dict[str, bool]:
        """What each judge should have said, as far as the review tells."""
        said = _opinions(self.trial)
        marked = {name: wanted for name, wanted in self.judges.items() if name in said}
        if self.verdict == "passed":
            return dict.fromkeys(said, True) | marked
        if self.verdict is None:
            return marked
        # One fault fails a trial, so the judges that passed it may be right, unless nothing else explains it.
        failing = {name: False for name, passed in said.items() if not passed} | marked
        is_explained = self.trial.status == "failed" or False in failing.values()
        return failing if is_explained else dict.fromkeys(said, False) | marked


@frozen(repr=False, eq=False)
class Review(Displayed, Serializable):
    """A reviewer's feedback on a run. It changes neither the run's statuses nor its gate.

    Attributes:
        run: The run.
        trials: The reviews of its trials, in the run's order.
    """

    run: skilleval.Run
    trials: tuple[TrialReview, ...]

    _shape = Shape(omit=("run", "notes"), add=("_run_id",))

    @property
    def notes(self) -> dict[tuple[str, int], str]:
        """The reviewer's notes, as (case id, trial number) -> note."""
        return {
            (reviewed.trial.case_id, reviewed.trial.index): reviewed.note for reviewed in self.trials if reviewed.note
        }

    @property
    def agreement(self) -> dict[str, Agreement]:
        """How often each judge agreed with the reviewer, by the judge's name.

        A judge is counted only where the review says something about it:

        - To overrule a judge means that it was wrong.
        - "passed" means that every judge should have passed.
        - "failed" on a failed trial means that the judges that failed it were right. The others are not counted.
        - "failed" on a passed trial means that every judge missed the fault, or only those that were overruled.

        A rating counts as a pass from the middle of its scale upwards. The trigger check and errors are not counted.
        """
        pairs: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
        for reviewed in self.trials:
            said = _opinions(reviewed.trial)
            for name, wanted in reviewed._wanted().items():
                pairs[name].append((said[name], wanted))
        return {
            name: Agreement(
                agreed=sum(said == wanted for said, wanted in pairs[name]),
                too_lenient=pairs[name].count((True, False)),
                too_strict=pairs[name].count((False, True)),
            )
            for name in self.run.judges
            if name != TRIGGER
        }

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each reviewed trial."""
        return [
            {"case_id": reviewed.trial.case_id, "trial": reviewed.trial.index, "status": reviewed.trial.status}
            | {"verdict": reviewed.verdict, "overruled": reviewed.overruled, "note": reviewed.note}
            for reviewed in self.trials
        ]

    @property
    def _run_id(self) -> str:
        return self.run.id

    def __repr__(self) -> str:
        return f"<Review of {self.run.id}: {pluralize(len(self.trials), 'trial')}>"


def opinion(name: str, score: Score) -> bool | None:
    """A judge's score as pass or fail. A rating passes from the middle of its scale upwards."""
    if name == TRIGGER or score.value is None or not score.scored:
        return None
    return fraction(score.value, score.score_range) >= 0.5


def _opinions(trial: Trial) -> dict[str, bool]:
    return {name: said for name, score in trial.scores.items() if (said := opinion(name, score)) is not None}


def read_review(run: skilleval.Run, feedback: StrPath | None) -> Review:
    path = run.path if feedback is None else Path(feedback).expanduser()
    path = path / FEEDBACK if path.is_dir() else path
    entries = read_feedback(path, run).entries
    ours = [entry for run_id in _reviewed_ids(run) for entry in entries if entry["run_id"] == run_id]
    by_trial = {(exported["case_id"], exported["trial"]): exported for exported in ours}
    # An entry that says nothing only cancels an earlier one.
    by_trial = {key: entry for key, entry in by_trial.items() if _says_something(entry)}
    reviewed = []
    for trial in run.trials:
        if entry := by_trial.pop((trial.case_id, trial.index), None):
            judges = {name: said == "passed" for name, said in (entry.get("judges") or {}).items()}
            reviewed.append(TrialReview(trial, entry.get("verdict"), (entry.get("note") or "").strip(), judges))
    if by_trial:
        strays = format_list(f"{case_id} #{index}" for case_id, index in by_trial)
        warn(Problem(f"left out, because the run has no such trial: {strays}.", display_path(path)))
    return Review(run, tuple(reviewed))


def _reviewed_ids(run: skilleval.Run) -> tuple[str | None, str]:
    """A rescored run judges the very outputs that were reviewed. Its own reviews come last, and so they win."""
    return run.info.rescored_from, run.id


def _says_something(entry: Mapping[str, Any]) -> bool:
    return bool(entry.get("verdict") or entry.get("judges") or (entry.get("note") or "").strip())


class FeedbackFile(NamedTuple):
    """The checked content of a feedback file."""

    entries: list[dict[str, Any]]
    """Of every run that it reviews."""
    saved_at: str


def read_feedback(path: Path, run: skilleval.Run) -> FeedbackFile:
    """Reads a file that must be about this run. The report makes the same checks, in static/feedback_file.js."""
    file = display_path(path)
    try:
        data = json.loads(decode_file(path.read_bytes(), path))
    except OSError as error:
        fix = 'Press "Save feedback" in the report, then move the file here or give its path.'
        raise ConfigError(Problem(f"cannot be read ({error.strerror}). {fix}", file)) from None
    except ConfigError:
        raise
    except (ValueError, RecursionError) as error:
        raise ConfigError(Problem(f"is not JSON ({error}). {_SAVE_IT}", file)) from None
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is int and version > FEEDBACK_FORMAT:
        fault = f"is in format {version}, and this skilleval reads up to {FEEDBACK_FORMAT}. Upgrade skilleval."
        raise ConfigError(Problem(fault, file))
    if type(version) is not int or not isinstance(data.get("reviews"), list):
        raise ConfigError(Problem(f'needs a "format" number and a "reviews" list. {_SAVE_IT}', file))
    raise_problems(
        Problem(fault, file, key=f"reviews[{n}]{key}")
        for n, entry in enumerate(data["reviews"])
        for key, fault in _faults(entry)
    )
    runs = data["runs"] if isinstance(data.get("runs"), list) else []
    covered = list(dict.fromkeys([*map(str, runs), *(entry["run_id"] for entry in data["reviews"])]))
    if covered and not any(run_id in covered for run_id in _reviewed_ids(run)):
        raise ConfigError(Problem(f'reviews {format_list(covered)}, not "{run.id}". Read it with that run.', file))
    return FeedbackFile(data["reviews"], str(data.get("saved_at", "")))


def _faults(entry: object) -> Iterator[tuple[str, str]]:
    if not isinstance(entry, dict):
        yield "", "expected an object with run_id, case_id and trial."
        return
    for key in entry:
        if key not in _KEYS and nearest(key, _KEYS):
            yield f".{key}", f"unknown key. {suggest(key, _KEYS)}"
    for key in ("run_id", "case_id"):
        if not isinstance(entry.get(key), str):
            yield f".{key}", "expected text in quotes."
    if type(entry.get("trial")) is not int:
        yield ".trial", "expected the trial's number, from 1."
    if not isinstance(entry.get("note"), str | None):
        yield ".note", "expected text in quotes."
    if entry.get("verdict") not in (None, *_VERDICTS):
        yield ".verdict", 'expected "passed", "failed" or null.'
    judges = entry.get("judges") or {}
    if not isinstance(judges, dict) or any(said not in _VERDICTS for said in judges.values()):
        yield ".judges", 'expected judge names, each with "passed" or "failed".'
