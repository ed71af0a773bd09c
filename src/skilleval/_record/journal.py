"""The private journal of outside calls, with their full bodies, and effects.json, with their outcomes only."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, frozen

from skilleval._collect.inputs import PRIVATE
from skilleval._core.effects import Call, EffectState, OutcomeUnknown, Receipt
from skilleval._core.events import known_sum
from skilleval._io.files import sha256, sync_folder
from skilleval._io.json_data import json_bytes, timestamp
from skilleval._io.text import encode
from skilleval._record import wire
from skilleval._record.redaction import Redactor


def journal_path(run_folder: Path) -> Path:
    return run_folder.parent / PRIVATE / run_folder.name / "journal.jsonl"


@frozen(kw_only=True)
class Effect:
    """One outside call."""

    id: str
    trial: str
    """The key of the trial that made it."""
    kind: Literal["model", "tool", "agent_tool"]
    name: str
    scope: str = ""
    side_effects: bool = False
    state: EffectState
    at: str

    @property
    def is_in_doubt(self) -> bool:
        return self.side_effects and self.state == "uncertain"


@frozen(kw_only=True)
class Effects:
    """The content of effects.json."""

    format: int = wire.FORMAT
    effects: tuple[Effect, ...]


class Journal:
    """An append-only file. Each line is an effect's new state, with its request or its result."""

    def __init__(self, path: Path, redactor: Redactor, known: Collection[Effect] = ()) -> None:
        """`known` is what effects.json says, which is all there is when a run has come without its journal."""
        self._path, self._redactor = path, redactor
        self._lock = threading.RLock()
        self._effects: dict[str, Effect] = {}
        self._by_trial: dict[str, list[str]] = {}
        self._offsets: dict[tuple[str, str], int] = {}
        self._claimed: set[str] = set()
        for effect in known:
            self._remember(effect)
        for offset, entry in self._entries():
            self._index(wire.structure(entry["effect"], Effect), entry, offset)

    @property
    def effects(self) -> tuple[Effect, ...]:
        with self._lock:
            return tuple(self._effects.values())

    def for_trial(self, trial: str) -> _TrialJournal:
        return _TrialJournal(self, trial)

    def body(self, effect_id: str, part: Literal["request", "result"]) -> Receipt | None:
        if (offset := self._offsets.get((effect_id, part))) is None:
            return None
        with self._path.open("rb") as file:
            file.seek(offset)
            return Receipt(json.loads(file.readline())[part])

    def begin(self, trial: str, call: Call) -> Receipt | None:
        effect_id = _identity(trial, call)
        with self._lock:
            self._claimed.add(effect_id)
            earlier = self._effects.get(effect_id)
            if earlier and earlier.state == "confirmed" and (receipt := self.body(effect_id, "result")):
                return receipt
            if earlier and call.kind == "tool" and call.side_effects and earlier.state in ("uncertain", "confirmed"):
                raise OutcomeUnknown(f"{call.name} was already called like this, and may have taken effect.")
            fields = {"kind": call.kind, "name": call.name, "scope": call.scope, "side_effects": call.side_effects}
            effect = Effect(id=effect_id, trial=trial, state="uncertain", at=timestamp(), **fields)  # type: ignore[arg-type]
            self._append(effect, {"request": call.request})
        self._sync()
        return None

    def settle(self, effect_id: str, state: EffectState, result: Any = None) -> None:
        with self._lock:
            self._append(evolve(self._effects[effect_id], state=state, at=timestamp()), {"result": result})
        self._sync()

    def supersede(self, trial: str, scope: str) -> bool:
        """Lets a broken judge's requests be sent again, because the answers that they got were of no use.

        False where it broke for want of an answer. Those that it did get then stand.
        """
        effects = [effect for effect in self.of_trial(trial) if effect.scope.startswith(scope)]
        if effects and max(reversed(effects), key=lambda effect: effect.at).state in ("failed", "uncertain"):
            return False
        for effect in effects:
            if effect.state == "confirmed":
                self.settle(effect.id, "superseded")
        return True

    def write_off(self, trial: str, scope: str) -> float | None:
        """Gives up the stored answers that a judge did not ask for again, and gives what they cost.

        A judge that is cut short and resumed asks for something else if its evidence has changed meanwhile.
        """
        effects = [effect for effect in self.of_trial(trial) if effect.scope.startswith(scope)]
        if self._claimed.isdisjoint(effect.id for effect in effects):
            return None
        costs = []
        for effect in effects:
            if effect.state == "confirmed" and effect.id not in self._claimed:
                receipt = self.body(effect.id, "result")
                costs.append(receipt.result["usage"]["cost_usd"] if receipt else None)
                self.settle(effect.id, "superseded")
        return known_sum(costs)

    def of_trial(self, trial: str) -> list[Effect]:
        with self._lock:
            return [self._effects[effect_id] for effect_id in self._by_trial.get(trial, ())]

    def _append(self, effect: Effect, body: dict[str, Any]) -> None:
        entry = {"format": wire.FORMAT, "effect": wire.unstructure(effect), **self._redactor.data(body)}
        with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600), "wb") as file:
            # A fresh line, in case the last writer was killed in the middle of one.
            offset = file.seek(0, os.SEEK_END) + 1
            file.write(b"\n" + json_bytes(entry))
        if offset == 1:
            sync_folder(self._path.parent)
        self._index(effect, entry, offset)

    def _sync(self) -> None:
        # Outside the lock, so that calls made at once share the wait for the disk.
        with self._path.open("ab") as file:
            os.fsync(file.fileno())

    def _remember(self, effect: Effect) -> None:
        if effect.id not in self._effects:
            self._by_trial.setdefault(effect.trial, []).append(effect.id)
        self._effects[effect.id] = effect

    def _index(self, effect: Effect, entry: dict[str, Any], offset: int) -> None:
        self._remember(effect)
        self._offsets[effect.id, "request" if "request" in entry else "result"] = offset

    def _entries(self) -> Iterator[tuple[int, dict[str, Any]]]:
        if not self._path.is_file():
            return
        with self._path.open("rb") as file:
            offset = 0
            for line in file:
                try:
                    entry = json.loads(line)
                except ValueError:
                    entry = None
                if isinstance(entry, dict):
                    wire.check_format(entry, self._path)
                    yield offset, entry
                offset += len(line)


@frozen
class _TrialJournal:
    _journal: Journal
    _trial: str

    def begin(self, call: Call) -> Receipt | None:
        return self._journal.begin(self._trial, call)

    def end(self, call: Call, state: EffectState, result: Any) -> None:
        self._journal.settle(_identity(self._trial, call), state, result)


def _identity(trial: str, call: Call) -> str:
    return sha256(encode(json.dumps([trial, call.scope, call.kind, call.name, call.request], sort_keys=True)))[:32]


def stored_effects(folder: Path) -> tuple[Effect, ...]:
    path = folder / "effects.json"
    return wire.read(path, Effects).effects if path.is_file() else ()
