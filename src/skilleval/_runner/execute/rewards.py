"""Reads the files that a Harbor task's verifier leaves in /logs/verifier."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

from skilleval._core.errors import SkillEvalError
from skilleval._core.harbor import REWARD
from skilleval._core.logs import shorten, start_of
from skilleval._core.score import Check
from skilleval._core.wording import format_list
from skilleval._io.text import decode

REWARD_JSON = "reward.json"
REWARD_TEXT = "reward.txt"
TEST_REPORT = "ctrf.json"

_LONGEST_MESSAGE = 1000


def read_rewards(files: Mapping[str, bytes]) -> dict[str, float]:
    """The verifier's numbers by name. As in Harbor, reward.json is read in place of reward.txt.

    Raises:
        SkillEvalError: There is no reward, or it is not a number from 0 to 1.
    """
    name = next((name for name in (REWARD_JSON, REWARD_TEXT) if name in files), None)
    if name is None:
        raise SkillEvalError(f"The verifier wrote neither {REWARD_TEXT} nor {REWARD_JSON} in /logs/verifier.")
    text = decode(files[name]).strip()
    try:
        rewards = json.loads(text, parse_int=float) if name == REWARD_JSON else {REWARD: float(text)}
    except (ValueError, RecursionError):
        rewards = None
    if not isinstance(rewards, dict) or not rewards or not all(map(_is_number, rewards.values())):
        wanted = 'names and numbers, such as {"reward": 0.5}' if name == REWARD_JSON else "one number, such as 0.5"
        raise SkillEvalError(f"The verifier's {name} must hold {wanted}, not {start_of(text, 80)!r}.")
    outside = [key for key in ([REWARD] if REWARD in rewards else rewards) if not 0 <= rewards[key] <= 1]
    if outside:
        raise SkillEvalError(
            f"The verifier's {name} gives {outside[0]} as {rewards[outside[0]]:g}. "
            f'The score must be from 0 to 1. In {REWARD_JSON}, call it "{REWARD}".'
        )
    return {key: float(value) for key, value in rewards.items()}


def read_tests(files: Mapping[str, bytes]) -> tuple[list[Check], list[str]]:
    """A check for each test of the CTRF report that passed or failed, and notes on what could not be used."""
    if TEST_REPORT not in files:
        return [], []
    try:
        tests = json.loads(decode(files[TEST_REPORT]))["results"]["tests"]
        results = [(str(test["name"]), str(test["status"]), _message(test)) for test in tests]
    except (ValueError, RecursionError, LookupError, TypeError):
        return [], [f"The verifier's {TEST_REPORT} is not a CTRF report, so its tests are not listed."]
    checks = [
        Check(name, status == "passed", reason=message)
        for name, status, message in results
        if status in ("passed", "failed")
    ]
    others = [f"{name} ({status})" for name, status, _ in results if status not in ("passed", "failed")]
    return checks, [f"These tests of the verifier neither passed nor failed: {format_list(others)}."] if others else []


def _message(test: Mapping[str, object]) -> str:
    parts = (test.get("message"), test.get("trace"))
    return shorten("\n".join(str(part) for part in parts if part), _LONGEST_MESSAGE)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
