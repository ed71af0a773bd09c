"""From a trial's scores to one number in [0, 1]: their mean, or a configured reward."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from attrs import field, fields_dict, frozen

from skilleval._core.data import Serializable, Shape
from skilleval._core.errors import Problem, raise_problems, suggest
from skilleval._core.score import TRIGGER, Score, as_range, fraction, is_worst
from skilleval._core.values import as_strings

_FUNCTIONS: dict[str, Any] = {"min": min, "max": max, "abs": abs, "round": round, "sum": sum, "len": len, "mean": fmean}
_SYNTAX = (
    *(ast.Module, ast.Expr, ast.Assign, ast.Name, ast.Load, ast.Store, ast.Constant, ast.List, ast.Tuple, ast.Call),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.UnaryOp, ast.unaryop),
    *(ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.IfExp),
)
_MOST_NODES = 200
_LARGEST_NUMBER = 1e6


@frozen(kw_only=True)
class Reward(Serializable):
    """A rule that gives a trial's score, in place of the mean of its judges. It never changes the status.

    A config also takes a dict with these keys. Set either `judge` or `formula`. The result is clamped to 0 to 1.

    Attributes:
        judge: The judge whose value is the score.
        normalize: Whether to convert that judge's value from its own scale to 0 to 1.
        formula: "weighted" for a weighted mean, or an expression. An expression may have judges' names, numbers,
            `+ - * / // %`, comparisons, `and`, `or`, `not`, `x if c else y`, lists, and the functions `min`, `max`,
            `abs`, `round`, `sum`, `len` and `mean`. Earlier lines may assign names. A score from a dict is
            `<judge>.<key>`, where the key must be a Python name, and not an attribute of a number such as `real`.
        weights: Judge name -> its weight in the weighted mean. It takes any name.
        raw: The judges whose values are already from 0 to 1.
        score_range: The scale of the ratings whose judge has no `score_range`. By default, 1 to 5.
        gate: Whether any failed check makes the score 0. By default True, unless `judge` is set.
    """

    judge: str | None = None
    normalize: bool = False
    formula: str | None = None
    weights: Mapping[str, float] = field(factory=dict)
    raw: tuple[str, ...] = field(default=(), converter=as_strings)
    score_range: tuple[float, float] | None = field(default=None, converter=as_range)
    gate: bool | None = None

    _shape = Shape(omit=("judges",))

    def __attrs_post_init__(self) -> None:
        raise_problems(self._problems())

    @property
    def judges(self) -> set[str]:
        """The names of the judges that the reward uses."""
        if not self._is_expression:
            return {self.judge} if self.judge else {*self.weights}
        names = [node for node in ast.walk(self._tree()) if isinstance(node, ast.Name)]
        return (
            {name.id for name in names} - {name.id for name in names if isinstance(name.ctx, ast.Store)} - {*_FUNCTIONS}
        )

    def of(self, scores: Mapping[str, Score]) -> float | None:
        """Computes the reward of one trial.

        Args:
            scores: The trial's scores, by judge name.

        Returns:
            A number from 0 to 1. None if a judge that it needs gave no value, or the arithmetic fails.
        """
        measured = {name: score for name, score in scores.items() if _counts(name, score)}
        is_gated = self.judge is None if self.gate is None else self.gate
        if is_gated and any(score.value is False for score in measured.values()):
            return 0.0
        values = {name: self._normalised(name, score) for name, score in measured.items()}
        # A judge that returned False or 0 in place of its dict has given that for each key.
        worst = tuple(f"{name}." for name, score in measured.items() if score.part_of is None and is_worst(score))
        if worst:
            values |= {name: 0.0 for name in self.judges if name not in scores and name.startswith(worst)}
        if self.judge is not None:
            return values.get(self.judge)
        if self._is_expression:
            return self._evaluate(values)
        weights = {name: self.weights.get(name, 0) if self.weights else 1 for name in values}
        total = sum(weights.values())
        return fraction(sum(weights[name] * values[name] for name in values) / total, None) if total else None

    def _normalised(self, name: str, score: Score) -> float:
        assert score.value is not None
        if score.checks:
            return fmean(check.passed for check in score.checks)
        is_raw = name in self.raw or (name == self.judge and not self.normalize)
        return fraction(score.value, None if is_raw else score.score_range or self.score_range or (1, 5))

    def _evaluate(self, values: Mapping[str, float]) -> float | None:
        *steps, last = self._tree().body
        assert isinstance(last, ast.Expr)
        scope = {"__builtins__": {}, **_FUNCTIONS, **values}
        try:
            exec(compile(ast.Module(steps, []), "<reward>", "exec"), scope)
            result = float(eval(compile(ast.Expression(last.value), "<reward>", "eval"), scope))
        except (ArithmeticError, NameError, TypeError, ValueError):
            return None
        return fraction(result, None) if math.isfinite(result) else None

    @property
    def _is_expression(self) -> bool:
        return self.formula is not None and self.formula.strip() != "weighted"

    def _tree(self) -> ast.Module:
        tree = _parse(self.formula or "")
        for node in ast.walk(tree):
            if isinstance(node, ast.BinOp):
                # Arithmetic is on floats alone, so that "[0] * 1000000" cannot fill the memory.
                node.left, node.right = (ast.UnaryOp(ast.UAdd(), side) for side in (node.left, node.right))
        return ast.fix_missing_locations(tree)

    def _problems(self) -> Iterator[Problem]:
        if self.judge is not None and (self.formula or self.weights or self.raw):
            yield Problem("it stands alone. Remove it, or remove formula, weights and raw.", key="judge")
        for name, weight in self.weights.items():
            if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
                yield Problem(f"the weight of {name} must be a number, 0 or more.", key="weights")
        if self._is_expression and (fault := _formula_fault(self.formula or "")):
            allowed = f"Use judges' names, numbers, + - * / // %, comparisons and {', '.join(_FUNCTIONS)}."
            yield Problem(f"{fault}. {allowed}", key="formula")


class _DottedNames(ast.NodeTransformer):
    """Makes `quality.tone` one name, that of a score from a dict. No attribute is ever looked up."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self.visit(node.value)
        # `taste.real` reads as a number's own attribute, which a formula may not use.
        is_key = not node.attr.startswith("_") and not hasattr(float, node.attr)
        if not is_key or not isinstance(owner, ast.Name) or not isinstance(node.ctx, ast.Load):
            return node
        return ast.copy_location(ast.Name(f"{owner.id}.{node.attr}", ast.Load()), node)


def _parse(formula: str) -> ast.Module:
    tree: ast.Module = _DottedNames().visit(ast.parse(formula.strip()))
    return tree


def _formula_fault(formula: str) -> str | None:
    try:
        tree = _parse(formula)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "it is not an expression"
    if not tree.body or not isinstance(tree.body[-1], ast.Expr):
        return "its last line must be the value"
    if len(nodes := list(ast.walk(tree))) > _MOST_NODES:
        return "it is too long"
    for node in nodes:
        is_odd_call = isinstance(node, ast.Call) and getattr(node.func, "id", None) not in _FUNCTIONS
        is_odd_constant = isinstance(node, ast.Constant) and not (
            isinstance(node.value, int | float) and abs(node.value) <= _LARGEST_NUMBER
        )
        if not isinstance(node, _SYNTAX) or is_odd_call or is_odd_constant or getattr(node, "id", "").startswith("_"):
            return f"{ast.unparse(node) or type(node).__name__} is not allowed"
    return None


def as_reward(given: Reward | Mapping[str, Any] | None) -> Reward | None:
    if not isinstance(given, Mapping):
        return given
    known = fields_dict(Reward)
    raise_problems(
        Problem(f"unknown key. {suggest(key, known)}", key=f"reward.{key}") for key in given if key not in known
    )
    return Reward(**given)


def trial_score(scores: Mapping[str, Score], reward: Reward | None) -> float | None:
    return mean_score(scores) if reward is None else reward.of(scores)


def _counts(name: str, score: Score) -> bool:
    return name != TRIGGER and score.scored and score.value is not None


def mean_score(scores: Mapping[str, Score]) -> float | None:
    """The mean of the normalised scores, in which each graded sentence counts as one."""
    total = weights = 0.0
    for name, score in scores.items():
        if score.value is not None and _counts(name, score):
            parts: list[float] = [check.passed for check in score.checks] or [fraction(score.value, score.score_range)]
            total += score.weight * sum(parts)
            weights += score.weight * len(parts)
    return min(1.0, total / weights) if weights else None
