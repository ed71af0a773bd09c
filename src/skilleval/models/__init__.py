"""Models answer chat requests. Any async callable from a Request to a Reply is one."""

from skilleval._core.chat import Image, Model, Reply, Request, ToolSpec, Turn
from skilleval._core.errors import TransientError
from skilleval.models._anthropic import Anthropic
from skilleval.models._local import Local
from skilleval.models._openai import OpenAI
from skilleval.models._prices import Prices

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
