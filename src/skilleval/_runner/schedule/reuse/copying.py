"""Copies reused attempts into a run, so that it is whole without the runs that they came from. It all blocks."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve

from skilleval._core.attempt import Attempt
from skilleval._io.files import copy_file
from skilleval._io.json_data import json_bytes
from skilleval._record import wire
from skilleval._record.attempts import attempt_name, commit_attempts
from skilleval._record.folder import Transaction
from skilleval._record.info import original_id
from skilleval._record.inputs import archive_name, private_path
from skilleval._record.manifest import RULES_FILE
from skilleval._record.recorder import TRIAL_FOLDERS, Recorder
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._runner.plan.plan import Plan
from skilleval._runner.schedule.reuse.picking import Pick
from skilleval._runner.schedule.stored_work import KeptScores, kept_scores_name


def copy_picks(recorder: Recorder, plan: Plan, picks: Sequence[Pick]) -> None:
    for source in {pick.source: None for pick in picks}:
        _learn_changing_data(recorder, source.run)
        rules = source.run.path / RULES_FILE
        if rules.is_file() and RULES_FILE not in recorder.folder.entries:
            recorder.folder.transaction().commit_bytes(RULES_FILE, rules.read_bytes())
    for pick in picks:
        writer, attempts = recorder.folder.transaction(), {}
        for case_id, key in pick.job.keys.items():
            recorder.discard(plan.cases[case_id].info, pick.job.index, keep_attempt=False)
            attempts[key] = _copy_trial(writer, pick, case_id, key)
        commit_attempts(writer, attempts)


def _copy_trial(writer: Transaction, pick: Pick, case_id: str, key: str) -> Attempt:
    """Copies one trial's files under its new key. Gives the attempt to commit."""
    source = pick.source.run
    old_key = record_of(source).cases[case_id].trial_key(pick.index)
    written_anew = (attempt_name(old_key), kept_scores_name(old_key), f"transcripts/{old_key}/usage.json")
    for name in pick.source.files.get(old_key, ()):
        top, _, rest = name.split("/", 2)
        if top in TRIAL_FOLDERS and name not in written_anew:
            _copy(writer, f"{top}/{key}/{rest}", source.path / name)
    archive, private = source.path / archive_name(old_key), private_path(source.path, archive_name(old_key))
    if archive.is_file():
        writer.copy(archive_name(key), archive)
    elif private.is_file():
        copy_file(private, private_path(writer.path, archive_name(key)))
    kept = wire.unstructure(KeptScores(scores=pick.scores[case_id]))
    writer.write(kept_scores_name(key), json_bytes(writer.redactor.record(kept)))
    attempt = wire.read(source.path / attempt_name(old_key), Attempt)
    return evolve(
        attempt,
        index=pick.job.index,
        transcript_key=attempt.transcript_key and pick.job.key,
        reused_from=attempt.reused_from or original_id(source.info),
        original_index=attempt.original_index or attempt.index,
        notes=tuple(note.replace(f"attachments/{old_key}", f"attachments/{key}") for note in attempt.notes),
    )


def _copy(writer: Transaction, name: str, source: Path) -> None:
    """What the earlier run redacted is redacted again, since this one may know of more secrets."""
    redactor = writer.redactor
    content = source.read_bytes() if name.startswith(("transcripts/", "steps/")) else b""
    if not redactor.found_in(content):
        writer.copy(name, source)
    elif name.endswith(".jsonl"):
        writer.write(name, b"".join(json_bytes(redactor.record(json.loads(line))) for line in content.splitlines()))
    elif name.endswith(".json"):
        writer.write_json(name, json.loads(content))
    else:
        writer.write_text(name, content.decode(errors="replace"))


def _learn_changing_data(recorder: Recorder, source: Run) -> None:
    """An agent or a judge that this run never calls cannot show it which of its data is a counter or a log."""
    agent = recorder.info.agents[-1]
    agent = evolve(agent, changing=tuple(sorted({*agent.changing, *source.info.agents[-1].changing})))
    changing, stored_cases = dict(recorder.info.changing_data), record_of(source).cases
    for case in recorder.suite.cases:
        stored = stored_cases.get(case.id)
        for name, key in case.fingerprints.items():
            is_same_judge = stored is not None and stored.judges.get(name) == case.judges[name]
            paths = source.info.changing_data.get(stored.fingerprints.get(name, "")) if stored else None
            if is_same_judge and paths:
                changing[key] = tuple(sorted({*changing.get(key, ()), *paths}))
    recorder.set_identities((*recorder.info.agents[:-1], agent), changing)
