"""The scores of a judge that returns a dict. Each is stored as "<judge>.<key>", with its judge in `part_of`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from attrs import evolve

from skilleval._core.score import Score, is_worst
from skilleval._record.trial import Trial, evolve_trial


def judge_of(name: str, score: Score) -> str:
    """The name of the judge that gave the score of this name."""
    return name if score.part_of is None else score.part_of


def by_judge(scores: Mapping[str, Score]) -> dict[str, dict[str, Score]]:
    """Judge name -> its scores, by their own names."""
    grouped: dict[str, dict[str, Score]] = {}
    for name, score in scores.items():
        grouped.setdefault(judge_of(name, score), {})[name] = score
    return grouped


def with_named_scores(trials: Iterable[Trial]) -> list[Trial]:
    """The trials, in which a judge that gave no dict has the names that it has in other trials.

    A judge that raised, that returned early with False or 0, or whose agent did not finish, never said what its names
    are. Without this, those trials would drop out of each named score's tally. The names are those of the same case
    or, if it has none, of any case.
    """
    trials = list(trials)
    anywhere: dict[str, dict[str, Score]] = defaultdict(dict)
    in_case: dict[tuple[str, str], dict[str, Score]] = defaultdict(dict)
    plain: set[tuple[str, str]] = set()
    for trial in trials:
        for name, score in trial.scores.items():
            if score.part_of is not None:
                for examples in (anywhere[score.part_of], in_case[trial.case_id, score.part_of]):
                    if name not in examples or not has_result(examples[name]):
                        examples[name] = score
            elif has_result(score) and not is_worst(score):
                plain.add((trial.case_id, name))
    if not anywhere:
        return trials
    plain_names = {name for _, name in plain}

    def expanded(trial: Trial) -> Trial:
        scores: dict[str, Score] = {}
        for name, score in trial.scores.items():
            place = trial.case_id, name
            examples = in_case.get(place) or ({} if place in plain else anywhere.get(name, {}))
            parts = _as_parts(name, score, examples)
            if not parts or name in plain_names:
                scores[name] = score
            scores |= parts
        return trial if scores.keys() == trial.scores.keys() else evolve_trial(trial, scores=scores)

    return [expanded(trial) for trial in trials]


def _as_parts(judge: str, score: Score, examples: Mapping[str, Score]) -> dict[str, Score]:
    """What the judge's one score means for each of its names."""
    if not has_result(score):
        return {
            name: evolve(score, score_range=example.score_range, scored=example.scored, part_of=judge)
            for name, example in examples.items()
        }
    if not is_worst(score):
        return {}
    return {
        name: evolve(score, value=_worst_value(example), score_range=example.score_range, checks=(), part_of=judge)
        for name, example in examples.items()
        if example.scored
    }


def _worst_value(example: Score) -> bool | float:
    if isinstance(example.value, bool):
        return False
    if example.score_range:
        return example.score_range[0]
    return False if example.value is None else 0.0


def has_result(score: Score) -> bool:
    return score.value is not None or score.label is not None
