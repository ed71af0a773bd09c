"""attempts.json: the one small file that tells a later run which attempts it can take from this one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from attrs import evolve, field, frozen

from skilleval._core.attempt import Attempt
from skilleval._io.files import replace_file, sha256
from skilleval._io.json_data import json_bytes
from skilleval._record import manifest, wire
from skilleval._record.info import AgentInfo, Fingerprint

INDEX_FILE = "attempts.json"

AttemptId: TypeAlias = str
"""The same for an attempt and for every copy of it."""


@frozen(kw_only=True)
class IndexedAttempt:
    """One visit of the agent that measured it. Nothing here says how it scored."""

    id: AttemptId
    index: int
    started_at: str
    cost_usd: float | None = None
    """What the agent cost, if this run paid for it and the whole price is known."""
    judge_costs: Mapping[str, float] = field(factory=dict)
    """Judge name -> what it cost for one case, for each judge that this run paid for."""


@frozen(kw_only=True)
class IndexedJob:
    """One case, or one batch of cases, and its attempts."""

    case_id: str
    """For a batch, its first case."""
    size: int = 1
    """How many cases it has."""
    digest: str
    """A hash of what the agent was given, besides the run's `setup`."""
    judges: str = ""
    """A hash of its judges, to find the copy of an attempt whose scores are likeliest to stand."""
    judged_paths: tuple[str, ...] = ()
    keeps_workspace: bool = False
    attempts: tuple[IndexedAttempt, ...] = ()


@frozen(kw_only=True)
class AttemptIndex:
    """The content of attempts.json. It lists attempts only once the run is closed."""

    format: int = wire.FORMAT
    name: str
    created_at: str
    """When the run began. For a rescore, when the run that it judged began."""
    agent: AgentInfo
    judge_model: str | None = None
    setup: Mapping[str, str]
    """A hash for each part of the agent's side that all cases share."""
    fingerprint: Fingerprint | None = None
    """The agent's. None when the attempts are not to be reused, as when two agents made them."""
    rules: str | None = None
    """A hash of how a model read the tool rules in prose."""
    private: tuple[str, ...] = ()
    """The workspace archives that are kept in the private folder."""
    jobs: tuple[IndexedJob, ...] = ()


def attempt_id(attempt: Attempt, made_by: str) -> AttemptId:
    """`made_by` is the id of the run that made the attempt, unless the attempt says that it is a copy."""
    origin = [attempt.reused_from or made_by, attempt.case_id, attempt.original_index or attempt.index]
    return sha256(json_bytes([*origin, attempt.started_at]))[:16]


def read_index(folder: Path) -> AttemptIndex | None:
    """None for a run of 0.1.0, which did not record all of the agent's side."""
    path = folder / INDEX_FILE
    return wire.read(path, AttemptIndex) if path.is_file() else None


def withdraw_attempts(folder: Path) -> None:
    """Keeps the attempts of a closed run from being reused. Its prices still serve for estimates. It blocks."""
    index = read_index(folder)
    if index is not None and index.fingerprint is not None:
        content = json_bytes(wire.unstructure(evolve(index, fingerprint=None)))
        replace_file(folder / INDEX_FILE, content)
        manifest.write(folder, {**manifest.read(folder), INDEX_FILE: manifest.entry_of(content)})
