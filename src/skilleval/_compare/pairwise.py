"""The result of judging two runs against each other."""

from __future__ import annotations

from typing import Any, Literal

from attrs import asdict, field, frozen

from skilleval._core.data import Serializable, Shape
from skilleval._core.events import NO_USAGE, Usage, total_usage
from skilleval._record.gate import Gate, decide
from skilleval._record.run import Run
from skilleval._record.tally import Tally
from skilleval._record.thresholds import PAIRWISE


@frozen
class Pair(Serializable):
    case_id: str
    index: int
    winner: Literal["candidate", "baseline", "tie"] | None
    """None when the pair could not be judged."""
    reason: str
    usage: Usage = field(default=NO_USAGE, repr=False)


@frozen(repr=False, eq=False)
class Pairwise(Serializable):
    baseline: Run
    candidate: Run
    pairs: tuple[Pair, ...]

    _shape = Shape(omit=("baseline", "candidate"), add=("_baseline_id", "_candidate_id"))

    @property
    def wins(self) -> int:
        """How often the candidate was preferred."""
        return self._count("candidate")

    @property
    def losses(self) -> int:
        return self._count("baseline")

    @property
    def ties(self) -> int:
        return self._count("tie")

    @property
    def errors(self) -> int:
        return self._count(None)

    @property
    def win_rate(self) -> float | None:
        """Wins over the pairs that were judged, ties included."""
        return self._tally.pass_rate

    @property
    def usage(self) -> Usage:
        return total_usage(each.usage for each in self.pairs)

    @property
    def gate(self) -> Gate:
        """The candidate's gate, now with a metric for `min_win_rate`."""
        return decide(self.candidate, {PAIRWISE: self._tally})

    def to_records(self) -> list[dict[str, Any]]:
        return [asdict(each, filter=lambda attribute, _: attribute.name != "usage") for each in self.pairs]

    @property
    def _tally(self) -> Tally:
        return Tally(passed=self.wins, measured=len(self.pairs) - self.errors, errors=self.errors, mean=None)

    def _count(self, winner: str | None) -> int:
        return sum(each.winner == winner for each in self.pairs)

    @property
    def _baseline_id(self) -> str:
        return self.baseline.id

    @property
    def _candidate_id(self) -> str:
        return self.candidate.id

    def __repr__(self) -> str:
        return f"<Pairwise: {self}>"

    def __str__(self) -> str:
        return f"the candidate won {self.wins}, lost {self.losses} and tied {self.ties}; {self.errors} not judged"
