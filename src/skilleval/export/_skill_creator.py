"""A comparison as one iteration of a skill-creator workspace."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from attrs import frozen

from skilleval._compare import gradings
from skilleval._compare.checks import checks_by_trial
from skilleval._compare.comparison import Comparison, shared_trials
from skilleval._compare.overlap import measured
from skilleval._core.errors import ConfigError, SkillEvalError, check_awaited, warn
from skilleval._core.paths import absolute
from skilleval._core.score import Check
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import StrPath, display_path, remove_tree, replace_file
from skilleval._io.json_data import json_bytes
from skilleval._io.text import encode
from skilleval._record import wire
from skilleval._record.run_record import record_of
from skilleval._record.trial import Trial, attempt_of, has_outputs

_MARK = "skilleval-export.json"
_REPLY = "reply.md"
# The viewer hides the first three.
_TAKEN = ("metrics.json", "transcript.md", "user_notes.md", _REPLY)


@frozen(kw_only=True)
class ExportMark:
    """skilleval-export.json: the folders that an export wrote, and that the next one may replace."""

    format: int = wire.FORMAT
    folders: tuple[str, ...]


def skill_creator(comparison: Comparison, folder: StrPath) -> Path:
    """Writes a comparison as a folder that skill-creator's aggregator and viewer can read.

    The folder holds the measured trials of the compared cases. Each has its score as its `pass_rate`.

    Args:
        comparison: The comparison.
        folder: The folder, such as "pdf-workspace/iteration-1". An earlier export in it is replaced, and nothing else.

    Returns:
        The path of the folder.

    Raises:
        ConfigError: `comparison` is not a `Comparison`.
        SkillEvalError: No case has a score in both runs, or the folder cannot be written.
    """
    check_awaited(comparison)
    if not isinstance(comparison, Comparison):
        raise ConfigError(f"{comparison!r:.60} is not a Comparison. Give what runner.compare() or compare() returns.")
    if not comparison.cases:
        raise SkillEvalError(" ".join(("Nothing to export: no case has a score in both runs.", *comparison.notes)))
    target = absolute(folder)
    earlier = _earlier_export(target)
    draft = target / f".{os.urandom(6).hex()}.partial"
    try:
        names = _write_evals(comparison, draft)
        _mark(target, [*earlier, *names])
        for name in earlier:
            remove_tree(target / name)
        for name in names:
            (draft / name).rename(target / name)
        _mark(target, names)
    except OSError as error:
        raise SkillEvalError(f"Cannot export to {display_path(target)}: {error}") from None
    finally:
        remove_tree(draft)
    _warn_of_gaps(comparison)
    return target


def _earlier_export(target: Path) -> list[str]:
    ours = wire.read(target / _MARK, ExportMark).folders if (target / _MARK).is_file() else ()
    # The aggregator would count the first kind, and with the second it looks nowhere else.
    found = sorted(folder.name for pattern in ("eval-*", "runs") for folder in target.glob(pattern) if folder.is_dir())
    if others := [name for name in found if name not in ours]:
        raise ConfigError(f"{display_path(target)} already holds {format_list(others)}. Export to a new folder.")
    return found


def _mark(target: Path, names: Iterable[str]) -> None:
    mark = ExportMark(folders=tuple(dict.fromkeys(names)))
    replace_file(target / _MARK, json_bytes(wire.unstructure(mark), indent=2))


def _write_evals(comparison: Comparison, top: Path) -> list[str]:
    old, new = shared_trials(comparison)
    # The aggregator subtracts the second in alphabetical order from the first, so with_skill and old_skill won't do.
    lacks_skill = comparison.baseline.info.skill is None and comparison.candidate.info.skill is not None
    arms = {"with_skill": new, "without_skill": old} if lacks_skill else {"new_skill": new, "old_skill": old}
    cases = record_of(comparison.candidate).cases
    # Both scripts sort the ids, so all must be numbers.
    has_numbers = all(case_id.isdecimal() and str(int(case_id[:9])) == case_id for case_id in cases)
    names = []
    for position, (case_id, case) in enumerate(cases.items(), 1):
        if case_id not in new:
            continue
        names.append(f"eval-{case_id}" if has_numbers else f"eval-{position}-{case.key}")
        checks = checks_by_trial(new[case_id])
        metadata = {
            "eval_id": int(case_id) if has_numbers else position,
            "eval_name": case_id,
            "prompt": case.prompt or new[case_id][0].prompt,
            "assertions": list({check.text: None for own in checks for check in own}),
        }
        _write(top / names[-1] / "eval_metadata.json", metadata)
        for arm_name, arm in arms.items():
            for trial, own in zip(arm[case_id], checks_by_trial(arm[case_id]), strict=True):
                if trial.score is not None:
                    _write_run(top / names[-1] / arm_name / f"run-{trial.index}", trial, own, metadata)
    return names


def _write_run(folder: Path, trial: Trial, checks: tuple[Check, ...], metadata: Mapping[str, Any]) -> None:
    metrics = gradings.metrics([trial])
    # With timing or output_chars in here, the aggregator would report characters as tokens.
    grading = {
        "expectations": [gradings.expectation(check) for check in checks],
        "summary": gradings.summary(checks) | {"pass_rate": trial.score},
        "execution_metrics": metrics,
    }
    prompt = trial.prompt if has_outputs(trial) else ""
    _write(folder / "eval_metadata.json", {**metadata, "prompt": prompt or metadata["prompt"]})
    _write(folder / "grading.json", grading)
    _write(folder / "timing.json", gradings.timing([trial]))
    _write(folder / "outputs" / "metrics.json", metrics)
    if not has_outputs(trial):
        # The viewer shows this in place of the reply, so that no one takes the agent for idle.
        (folder / "outputs" / _REPLY).write_bytes(b"The outputs are gone. Only the scores of this trial are kept.")
        return
    outputs, secret = trial.outputs, {file.path for file in attempt_of(trial).files if file.holds_secret}
    if outputs.reply:
        (folder / "outputs" / _REPLY).write_bytes(encode(outputs.reply))
    for path, name in _flat_names([path for path in outputs.files if path not in secret]).items():
        (folder / "outputs" / name).write_bytes(outputs.files.read_bytes(path))


def _flat_names(paths: list[str]) -> dict[str, str]:
    """The viewer shows only the files at the top of outputs/."""
    alike = Counter(PurePosixPath(path).name.casefold() for path in (*paths, *_TAKEN))
    used, names = set(_TAKEN), {}
    for path in paths:
        name = PurePosixPath(path).name
        if alike[name.casefold()] > 1:
            name = path.replace("/", "_")[-80:]
        while name.casefold() in used:
            name = f"_{name}"
        used.add(name.casefold())
        names[path] = name
    return names


def _write(path: Path, data: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # In ASCII, since the scripts read with the locale's encoding.
    path.write_text(json.dumps(data, indent=2) + "\n", encoding="ascii")


def _warn_of_gaps(comparison: Comparison) -> None:
    lost = sum(len(trials) - len(measured(trials)) for arm in shared_trials(comparison) for trials in arm.values())
    gaps = [f"{pluralize(lost, 'trial')} that could not be measured"] if lost else []
    if cases := [case_id for case_id, why in comparison.left_out.items() if why != "trigger only"]:
        gaps.append(f"{pluralize(len(cases), 'case')} that could not be compared ({format_list(cases)})")
    if gaps:
        warn(f"skill-creator's files have no place for {' or '.join(gaps)}, so the export leaves them out.")
