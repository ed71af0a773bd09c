"""Unbiased estimates of how one case behaves over k attempts."""

from __future__ import annotations

from math import comb

from skilleval._core.errors import raise_problems


def pass_at_k(passes: int, trials: int, k: int) -> float | None:
    """The chance that at least one of `k` attempts passes. None with fewer than `k` trials."""
    _check(passes, trials, k)
    if trials < k:
        return None
    return (comb(trials, k) - comb(trials - passes, k)) / comb(trials, k)


def pass_all_k(passes: int, trials: int, k: int) -> float | None:
    """The chance that all of `k` attempts pass (pass^k). None with fewer than `k` trials."""
    _check(passes, trials, k)
    if trials < k:
        return None
    return comb(passes, k) / comb(trials, k)


def _check(passes: int, trials: int, k: int) -> None:
    raise_problems(
        f"{name}: expected a whole number of at least {least}, got {value!r}."
        for name, value, least in (("passes", passes, 0), ("trials", trials, 0), ("k", k, 1))
        if not hasattr(value, "__index__") or value < least
    )
    if passes > trials:
        raise_problems([f"passes: {passes} is more than the {trials} trials. Give passes, then trials."])
