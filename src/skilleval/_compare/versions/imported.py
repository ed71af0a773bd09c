"""Iterations that skill-creator graded, read as runs. An agent writes these files by hand, so reading is lenient."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from attrs import evolve

from skilleval._core.errors import raise_problems
from skilleval._core.events import NO_USAGE, Usage
from skilleval._core.paths import safe_name
from skilleval._core.score import TRIGGER, Score
from skilleval._io.files import sha256
from skilleval._io.text import encode
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.reading import read_document
from skilleval._record.info import AgentInfo, CaseInfo, RunInfo, SuiteInfo
from skilleval._record.reward import mean_score
from skilleval._record.run import Run
from skilleval._record.trial import Location, Trial, with_location

_GRADER = "skill-creator"
_CANDIDATES = ("with_skill", "new_skill")
_NO_OUTPUTS = "skill-creator made this run, and its outputs are not read. Only the scores of this trial are kept."


def graded_folders(history: Path) -> dict[str, Path]:
    """Version -> its folder, in order: each runs/<version>/ and iteration-<n>/ that holds a grading."""
    folders = [*_in_order(history.glob("runs/*")), *_in_order(history.glob("iteration-*"))]
    return {folder.name: folder for folder in folders if any(_graded(case) for case in _case_folders(folder))}


def imported_run(folder: Path, name: str) -> Run:
    """Each graded sentence is a judge, so that two iterations are compared on the sentences that they share."""
    findings = Findings()
    cases, trials, most = [], [], 1
    for place in _case_folders(folder):
        case_id = place.name.removeprefix("eval-")
        attempts = _attempts(place)
        own = [trial for attempt in _graded(place) for trial in _trials(attempt, case_id, findings)]
        prompt = _prompt([place, *attempts, *(attempt.parent for attempt in attempts if attempt != place)], findings)
        judges = {judge: _GRADER for trial in own for judge in trial.scores}
        case = CaseInfo(id=case_id, key=safe_name(case_id), digest=sha256(encode(prompt)), judges=judges, prompt=prompt)
        cases.append(case)
        location = Location(folder, case, (), _NO_OUTPUTS)
        trials += [with_location(evolve(trial, index=n), location) for n, trial in enumerate(own, 1)]
        most = max(most, len(own), len(attempts))
    raise_problems(findings.problems)
    info = RunInfo(
        id=folder.name,
        name=name,
        state="finished",
        created_at="",
        updated_at="",
        revision="",
        trials_per_case=most,
        agent=AgentInfo(name=_GRADER),
        skilleval_version="",
    )
    return Run(folder, info, SuiteInfo(settings={}, cases=tuple(cases)), trials)


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """Folders, with 10 after 9."""

    def key(path: Path) -> list[str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]

    return sorted((path for path in paths if path.is_dir()), key=key)


def _case_folders(folder: Path) -> list[Path]:
    inner = folder / "runs" if (folder / "runs").is_dir() else folder
    return [child for child in _in_order(inner.iterdir()) if child.name.startswith("eval-") or _candidate(child)]


def _candidate(case: Path) -> Path | None:
    return next((case / name for name in _CANDIDATES if (case / name).is_dir()), None)


def _attempts(case: Path) -> list[Path]:
    arm = _candidate(case) or case
    return _in_order(arm.glob("run-*")) or [arm]


def _graded(case: Path) -> list[Path]:
    return [attempt for attempt in _attempts(case) if (attempt / "grading.json").is_file()]


def _prompt(folders: Iterable[Path], findings: Findings) -> str:
    files = (folder / "eval_metadata.json" for folder in folders)
    prompts = (read_document(file, findings)["prompt"].text() for file in files if file.is_file())
    return next(filter(None, prompts), "").strip()


def _trials(folder: Path, case_id: str, findings: Findings) -> Iterator[Trial]:
    """One trial, or several where each check says which it belongs to."""
    grading = read_document(folder / "grading.json", findings)
    by_trial: dict[str | None, dict[str, Score]] = defaultdict(dict)
    for item in grading.first("expectations", "assertion_results", "assertions").items():
        text = item.first("text", "assertion", "name").required_text("Say what was checked.")
        scores = by_trial[item["trial"].text()]
        while text in scores or text == TRIGGER:
            text += " "
        scores[text] = Score(item["passed"].flag(), item["evidence"].text() or "")
    if not by_trial and (rate := share(grading["summary"]["pass_rate"])) is not None:
        by_trial[None] = {"pass_rate": Score(rate, "The grading has only a summary.")}
    usage, duration = _spent(folder, grading, findings) if len(by_trial) == 1 else (NO_USAGE, None)
    for scores in by_trial.values() or [{}]:
        score = mean_score(scores)
        yield Trial(
            case_id=case_id,
            index=1,
            status="error" if score is None else "passed" if score == 1 else "failed",
            score=score,
            scores=scores,
            error="The grading decides nothing." if score is None else None,
            usage=usage,
            duration=duration,
        )


def share(node: Node) -> float | None:
    value = node.number(0)
    if value is not None and value > 1:
        node.complain(f"{value} is not a rate. Give a number from 0 to 1, such as 0.84 for 84%.")
    return value


def _spent(folder: Path, grading: Node, findings: Findings) -> tuple[Usage, float | None]:
    timing = read_document(file, findings) if (file := folder / "timing.json").is_file() else grading["timing"]
    tokens, milliseconds = timing["total_tokens"].whole(), timing["duration_ms"].number(0)
    seconds = timing["total_duration_seconds"].number(0) if milliseconds is None else milliseconds / 1000
    # Only the total is known, and only the total is compared.
    return Usage(input_tokens=tokens), seconds
