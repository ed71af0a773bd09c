from __future__ import annotations

from typing import Any


class Review: ...


def read_review(run: Any, feedback: Any) -> Review:
    raise NotImplementedError
