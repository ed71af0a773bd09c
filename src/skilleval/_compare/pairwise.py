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
    """A model's choice between one trial of the baseline and one of the candidate.

    Attributes:
        case_id: The id of the case.
        index: The trial's number.
        winner: "candidate", "baseline" or "tie". None when the pair could not be judged.
        reason: The model's reason, or the error.
        usage: The tokens and cost of judging the pair.
    """

    case_id: str
    index: int
    winner: Literal["candidate", "baseline", "tie"] | None
    reason: str
    usage: Usage = field(default=NO_USAGE, repr=False)


@frozen(repr=False, eq=False)
class Pairwise(Serializable):
    """A model's preferences between the trials of two runs.

    Attributes:
        baseline: The run of the old version.
        candidate: The run of the new version.
        pairs: The result of each pair of trials.
    """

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
        """How often the baseline was preferred."""
        return self._count("baseline")

    @property
    def ties(self) -> int:
        """How many pairs were a tie."""
        return self._count("tie")

    @property
    def errors(self) -> int:
        """How many pairs could not be judged."""
        return self._count(None)

    @property
    def win_rate(self) -> float | None:
        """The wins as a share of the pairs that were judged, including ties."""
        return self._tally.pass_rate

    @property
    def usage(self) -> Usage:
        """The tokens and cost of judging all the pairs."""
        return total_usage(pair.usage for pair in self.pairs)

    @property
    def gate(self) -> Gate:
        """The candidate's gate, with `min_win_rate` applied to these pairs."""
        return decide(self.candidate, {PAIRWISE: self._tally})

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each pair: `case_id`, `index`, `winner` and `reason`."""
        return [asdict(pair, filter=lambda attribute, _: attribute.name != "usage") for pair in self.pairs]

    @property
    def _tally(self) -> Tally:
        return Tally(passed=self.wins, measured=len(self.pairs) - self.errors, errors=self.errors, mean=None)

    def _count(self, winner: str | None) -> int:
        return sum(pair.winner == winner for pair in self.pairs)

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
