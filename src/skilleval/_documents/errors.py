"""Why a file gives no text. No one of these errors is a kind of another."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from skilleval._core.errors import SkillEvalError, missing_extra


class Damaged(SkillEvalError):
    """The file is broken, or is not what its name says. This is the failure of whoever wrote it."""


class NotText(SkillEvalError):
    """The file is an image, or another binary file that holds no text."""


class Unreadable(SkillEvalError):
    """The file may be right, but skilleval cannot read it. A check that depends on it is an `error`."""


def require(extra: str, purpose: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise Unreadable(str(missing_extra(extra, purpose)))


def past_limit(name: str, limit: str) -> Unreadable:
    return Unreadable(f"{name} was not read: it is past the limit of {limit}.")


@contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """Turns what a parser raises into one of our errors. Parsers raise many kinds for a broken file."""
    try:
        yield
    except SkillEvalError:
        raise
    except (MemoryError, RecursionError, ImportError) as error:
        raise Unreadable(f"{name} could not be read: {error!r}") from error
    except Exception as error:
        raise Damaged(f"{name} is not a readable {kind}: {error}") from error
