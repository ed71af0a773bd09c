"""Models answer chat requests. Any async callable from a Request to a Reply is one."""

import typing as _typing

from skilleval._core.lazy import lazy_names as _lazy_names

if _typing.TYPE_CHECKING:
    from skilleval._core.chat import Image, Model, Reply, Request, ToolSpec, Turn
    from skilleval._core.errors import TransientError
    from skilleval.models._anthropic import Anthropic
    from skilleval.models._local import Local
    from skilleval.models._openai import OpenAI
    from skilleval.models._prices import Prices
else:
    __getattr__, __dir__ = _lazy_names(
        __name__,
        {
            "_core.chat": ["Image", "Model", "Reply", "Request", "ToolSpec", "Turn"],
            "_core.errors": ["TransientError"],
            "models._anthropic": ["Anthropic"],
            "models._local": ["Local"],
            "models._openai": ["OpenAI"],
            "models._prices": ["Prices"],
        },
    )

__all__ = [
    "Anthropic",
    "Image",
    "Local",
    "Model",
    "OpenAI",
    "Prices",
    "Reply",
    "Request",
    "ToolSpec",
    "TransientError",
    "Turn",
]
