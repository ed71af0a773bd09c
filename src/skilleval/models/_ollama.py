"""Noticing that Ollama has cut a prompt to fit its context, which it does without a word."""

from __future__ import annotations

import json
import re

from skilleval._core.chat import Reply, Request

PORT = 11434

_SMALLEST_CONTEXT = 1000
_CONTEXT_SIZES = [2**power for power in range(10, 19)]
# Ordinary text has about four characters in a token.
_UNLIKELY_TOKEN_LENGTH = 4.5
_IMPOSSIBLE_TOKEN_LENGTH = 8


def cut_prompt(request: Request, reply: Reply) -> str | None:
    """What to tell the user, if the reply counts too few tokens for the request to have been read whole."""
    tokens = (reply.usage.input_tokens or 0) + (reply.usage.cache_read_tokens or 0)
    if tokens < _SMALLEST_CONTEXT:
        return None
    texts = [request.system or ""]
    for turn in request.turns:
        texts += [turn.text, *(result.content for result in turn.tool_results)]
        texts += [json.dumps(call.input, default=dict, ensure_ascii=False) for call in turn.tool_calls]
    # A run of spaces or dashes is one token.
    characters = len(re.sub(r"(\W)\1+", r"\1", "".join(texts)))
    fills_a_context = any(abs(tokens - size) <= 2 for size in _CONTEXT_SIZES)
    if characters / tokens <= (_UNLIKELY_TOKEN_LENGTH if fills_a_context else _IMPOSSIBLE_TOKEN_LENGTH):
        return None
    return (
        f"it read only {tokens:,} tokens of a prompt of {characters:,} characters, so its context length is too small. "
        "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 64000"
    )
