"""Picking a provider from the model name in a config."""

from __future__ import annotations

import re
from collections.abc import Callable

from skilleval._core.chat import Model
from skilleval._core.errors import ConfigError
from skilleval.models._anthropic import Anthropic
from skilleval.models._local import Local
from skilleval.models._openai import OpenAI, at_gemini, at_ollama

# Agent programs take these short names, but the API does not.
_ALIASES = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-6", "opus": "claude-opus-5-6"}

_PROVIDERS: dict[str, Callable[[str], Model]] = {
    "anthropic": lambda model: Anthropic(_ALIASES.get(model, model)),
    "openai": OpenAI,
    "openrouter": lambda model: OpenAI(model, base_url="https://openrouter.ai/api/v1"),
    "ollama": at_ollama,
    "gemini": at_gemini,
    "local": Local,
}


def provider_in(name: str) -> str | None:
    """The provider in a name of the form "provider:model"."""
    provider, colon, _ = name.strip().lower().partition(":")
    return provider if colon and provider in _PROVIDERS else None


def from_name(name: str) -> Model:
    """The model for a name such as "openai:gpt-5", "claude-haiku-4-5" or "local"."""
    if name.strip() == "local":
        return Local()
    provider, model = _split(name.strip())
    return _PROVIDERS[provider](model)


def provider_of(name: str) -> str:
    """The provider that serves the model of this name."""
    return "local" if name.strip() == "local" else _split(name.strip())[0]


def _split(name: str) -> tuple[str, str]:
    # MLflow writes "provider:/model". After "local:", that slash starts a path.
    match = re.fullmatch(r"(\w+)(?:(?<!local):/|[:/])(.+)", name)
    if match and match[1].lower() in _PROVIDERS:
        return match[1].lower(), match[2]
    if name in _ALIASES or name.startswith("claude-"):
        return "anthropic", name
    if name.startswith("gemini-"):
        return "gemini", name
    if re.match(r"gpt-|chatgpt-|o\d+($|-)", name):
        return "openai", name
    raise ConfigError(
        f'cannot tell which provider serves the model "{name}". '
        f'Write "provider:model", where the provider is one of: {", ".join(_PROVIDERS)}.'
    )
