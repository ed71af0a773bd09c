"""Unbiased estimates of how one case behaves over k attempts."""

from __future__ import annotations

from math import comb

from skilleval._core.errors import raise_problems


def pass_at_k(passes: int, trials: int, k: int) -> float | None:
    """Estimates the chance that at least one of `k` attempts at a case passes.

    Args:
        passes: How many of the case's trials passed.
        trials: How many were measured.
        k: The number of attempts.

    Returns:
        The chance, or None with fewer than `k` trials.

    Raises:
        ConfigError: An argument is not a valid count, or there are more passes than trials.
    """
    _check(passes, trials, k)
    if trials < k:
        return None
    return (comb(trials, k) - comb(trials - passes, k)) / comb(trials, k)


def pass_all_k(passes: int, trials: int, k: int) -> float | None:
    """Estimates the chance that all of `k` attempts at a case pass, which is also written pass^k.

    Args:
        passes: How many of the case's trials passed.
        trials: How many were measured.
        k: The number of attempts.

    Returns:
        The chance, or None with fewer than `k` trials.

    Raises:
        ConfigError: An argument is not a valid count, or there are more passes than trials.
    """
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
