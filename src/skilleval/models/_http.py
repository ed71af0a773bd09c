"""What every model behind an HTTP API shares: its key, retries, adaptation and cost."""

from __future__ import annotations

import copy
import json
import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Set
from typing import Any, Self
from urllib.parse import urlsplit

import anyio
from attrs import evolve

from skilleval._core.chat import Reply, Request
from skilleval._core.errors import ConfigError, SkillEvalError, TransientError, UnavailableError
from skilleval._core.logs import start_of
from skilleval._io.fences import strip_fence
from skilleval._io.logger import logger
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._io.time_limit import awaiting_answer, report_wait
from skilleval.models import _ollama
from skilleval.models._connections import Connections
from skilleval.models._faults import Fault, read_fault
from skilleval.models._images import ImageLimits, with_fitting_images
from skilleval.models._prices import Prices, cost, has_list_price, with_estimate
from skilleval.models._reasoning import rejects_reasoning, without_reasoning
from skilleval.models._requests import Json, quirk_behind, with_call_ids, with_full_names, without_rejected

_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 16
_LONGEST_RETRY_AFTER = 120
_LONGEST_MESSAGE = 1000
_SHORTEST_SECRET_HEADER = 8
_LABEL_HEADER = re.compile(r"\b(team|project|department|title|app|application|env|environment|user-agent|accept)$")
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{0,14}([ /_-][A-Za-z][a-z]{0,14})*")
_KEY_HEADERS = frozenset({"authorization", "x-api-key", "api-key"})


def host_of(base_url: str) -> str:
    """The host of a base URL. Raises ConfigError unless it is an http or https URL."""
    try:
        parts = urlsplit(base_url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise ConfigError('base_url: expected an http or https URL, such as "http://localhost:11434/v1"')


def endpoint(base_url: str, path: str, *, without: str = "") -> str:
    """The URL of a path under a base URL, which may have a query. `without` is taken off the base's own path."""
    parts = urlsplit(base_url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(without) + path).geturl()


def _checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    """The headers by lower-case name. The HTTP library would refuse bad ones too, but would quote their values."""
    if not isinstance(headers, Mapping | None):
        raise ConfigError('headers: expected names with their values, such as {"X-Team": "search"}')
    for name, value in (headers or {}).items():
        if not isinstance(name, str) or not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ConfigError('headers: a name must be like "X-Team", with no space or colon')
        if not isinstance(value, str) or not (value.isascii() and value.strip().isprintable()):
            raise ConfigError(f"headers: the value of {name} must be one line of ASCII text")
    return {name.lower(): value.strip() for name, value in (headers or {}).items()}


class HttpModel(ABC):
    """A model behind an HTTP API. A subclass turns a Request into its provider's JSON, and that into a Reply."""

    def __init__(
        self,
        model: str,
        *,
        provider: str,
        base_url: str,
        api_key: str | None,
        key_variable: str | None,
        headers: Mapping[str, str] | None,
        prices: Prices | None,
        timeout: float | None,
        max_retries: int,
    ) -> None:
        """`key_variable` is where the key should be, or None if this server may not need one."""
        if not isinstance(model, str) or not model.strip():
            raise ConfigError(f"model: expected a model's name, not {model!r}")
        if prices is not None and not isinstance(prices, Prices):
            raise ConfigError("prices: expected models.Prices(input=..., output=...), per million tokens")
        if not isinstance(max_retries, int) or max_retries < 0:
            raise ConfigError(f"max_retries: expected a whole number from 0, not {max_retries!r}")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise ConfigError(f"timeout: expected seconds above 0, or None, not {timeout!r}")
        self.model = model
        self.name = f"{provider}:{model}"
        self.base_url = base_url.rstrip("/")
        self.api_key = (api_key or "").strip() or None
        # The HTTP library would refuse it too, but would quote it in the error.
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise ConfigError("api_key: holds a line break or a character outside ASCII. Copy it again.")
        self._key_variable = key_variable
        self._extra_headers = _checked_headers(headers)
        self._service = provider
        """Who serves the model. Ollama and Gemini are told apart here, though their `name` starts with "openai"."""
        self._prices = prices
        self._max_retries = max_retries
        self._connections = Connections(self.base_url, timeout)
        self._quirks: set[str] = set()
        self._paused_until = 0.0
        self._pause_cause = ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, base_url={self._display_url()!r})"

    def __getstate__(self) -> dict[str, Any]:
        # The monotonic clock means nothing on another machine.
        return {**self.__dict__, "_paused_until": 0.0}

    async def __aenter__(self) -> Self:
        if self._key_variable and not self.api_key and _KEY_HEADERS.isdisjoint(self._extra_headers):
            raise UnavailableError(f"{self.name} needs a key. Set {self._key_variable}, or pass api_key=.")
        await self._connections.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._connections.__aexit__()

    async def __call__(self, request: Request, /) -> Reply:
        async with self:
            if any(turn.images for turn in request.turns):
                request = await in_thread(with_fitting_images, request, self._image_limits())
            reply = with_full_names(await self._ask(with_call_ids(request)), request)
        if _is_ollama(self) and (cut := _ollama.cut_prompt(request, reply)):
            raise SkillEvalError(self._explain(Fault(None, cut)))
        if request.schema is not None:
            # JSON that a model was asked for in words often comes in a code fence.
            reply = evolve(reply, text=strip_fence(reply.text).strip())
        if self._prices is not None and (priced := cost(reply.usage, self._prices)) is not None:
            reply = evolve(reply, usage=evolve(reply.usage, cost_usd=priced))
        elif reply.usage.cost_usd is None and not _is_ollama(self):
            usage = await in_thread_regardless(with_estimate, reply.usage, self.model, self.base_url)
            reply = evolve(reply, usage=usage)
        return reply

    @abstractmethod
    def _image_limits(self) -> ImageLimits: ...

    @abstractmethod
    def _url(self, quirks: Set[str]) -> str: ...

    @abstractmethod
    def _headers(self) -> dict[str, str]: ...

    @abstractmethod
    def _body(self, request: Request, quirks: Set[str]) -> Json: ...

    @abstractmethod
    def _reply(self, body: Json, quirks: Set[str]) -> Reply: ...

    async def _ask(self, request: Request) -> Reply:
        retries = 0
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:
                # Jitter keeps the requests that waited together from all being sent at once.
                pause *= random.uniform(1, 1.25)
                report_wait(pause, self._pause_cause)
                await anyio.sleep(pause)
            quirks = frozenset(self._quirks)
            sent = time.monotonic()
            with awaiting_answer(self.name):
                outcome = await self._attempt(self._body(without_rejected(request, quirks), quirks), quirks)
            if isinstance(outcome, Reply):
                return outcome
            if cause := outcome.permanent_cause:
                raise UnavailableError(f"{self._explain(outcome)} {cause}")
            if not outcome.is_temporary:
                quirk = quirk_behind(outcome, request, quirks)
                if quirk is not None:
                    self._quirks.add(quirk)
                elif rejects_reasoning(outcome, request):
                    logger.info("Asking without earlier reasoning: %s", self._explain(outcome))
                    request = without_reasoning(request)
                else:
                    raise SkillEvalError(self._explain(outcome))
                continue
            wait = outcome.retry_after
            if wait is None:
                wait = min(_FIRST_WAIT * 2 ** min(retries, 10), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
            if wait > _LONGEST_RETRY_AFTER:
                raise TransientError(f"{self._explain(outcome)} It asks for a wait of {wait:.0f} s.")
            if retries == self._max_retries or outcome.should_retry is False:
                raise TransientError(f"{self._explain(outcome)} Attempts made: {retries + 1}.")
            retries += 1
            self._pause_cause = self._explain(outcome)
            report_wait(time.monotonic() - sent, self._pause_cause)
            self._paused_until = max(self._paused_until, time.monotonic() + wait)

    async def _attempt(self, request: Json, quirks: Set[str]) -> Reply | Fault:
        import httpx

        headers = {"content-type": "application/json", **self._headers(), **self._extra_headers}
        try:
            response = await self._connections.post(self._url(quirks), headers, _encoded(request))
        except httpx.RequestError as error:
            return Fault(None, f"{type(error).__name__}: {error}".removesuffix(": "))
        try:
            body = json.loads(response.content)
        except ValueError:
            body = None
        if not response.is_success or (isinstance(body, dict) and body.get("error")):
            return read_fault(response.status_code, response.headers, body, response.text)
        try:
            return self._reply(body, quirks)
        except (LookupError, TypeError, AttributeError, ValueError):
            return Fault(None, f"the response is not a model's reply: {response.text}")

    def _explain(self, fault: Fault) -> str:
        message = f"{self.name} at {self._display_url()}: {fault}"
        # Some servers quote the key that they refuse.
        for _, secret in model_secrets(self):
            message = message.replace(secret, "***")
        message = " ".join(message.split()).rstrip(".")
        return start_of(message, _LONGEST_MESSAGE) + "."

    def _display_url(self) -> str:
        parts = urlsplit(self.base_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def knows_cost(model: HttpModel) -> bool:
    """Whether the model's replies have a cost, from its prices, its provider or the list prices."""
    if model._prices is not None or _provider(model) == "openrouter":
        return True
    return not _is_ollama(model) and has_list_price(model.model, model.base_url)


def model_secrets(model: object) -> Iterator[tuple[str, str]]:
    """Any model's key and header values, each with the name that stands for it in a record."""
    key = getattr(model, "api_key", None)
    if key and isinstance(key, str):
        yield "API_KEY", key
    for name, value in model._extra_headers.items() if isinstance(model, HttpModel) else ():
        for secret in _header_secrets(name, value):
            yield "HEADER_SECRET", secret


def _header_secrets(name: str, value: str) -> list[str]:
    """A header's value and the parts of it that a server may quote alone, the longest first."""
    # To redact a team's name, such as "marketing", would hide that word from every check.
    if _LABEL_HEADER.search(name) and _PLAIN_WORDS.fullmatch(value):
        return []
    # These are the token in "Bearer token", and the values in "session=token; theme=dark".
    parts = [value, value.rpartition(" ")[2], *re.findall(r'="?([^\s";,]+)', value)]
    return sorted((part for part in parts if len(part) >= _SHORTEST_SECRET_HEADER), key=len, reverse=True)


def with_model_name(like: HttpModel, model: str) -> HttpModel:
    """Another model at the same server, with the same key. Prices and quirks do not carry over."""
    other = copy.copy(like)
    other.model, other.name = model, f"{_provider(like)}:{model}"
    other._prices, other._quirks = None, set()
    return other


def at_same_provider(model: object, like: object) -> HttpModel | None:
    """`model`, reached with the server and key of `like`. None unless both are API models of one provider."""
    if not (isinstance(model, HttpModel) and isinstance(like, HttpModel)):
        return None
    if model._service != like._service and not (model._service == "ollama" and _is_ollama(like)):
        return None
    return like if model.model == like.model else with_model_name(like, model.model)


def _is_ollama(model: HttpModel) -> bool:
    return model._service == "ollama" or urlsplit(model.base_url).port == _ollama.PORT


def _provider(model: HttpModel) -> str:
    return model.name.partition(":")[0]


def _encoded(body: Json) -> bytes:
    # An agent's output can hold half a surrogate pair, which providers refuse even when it is escaped.
    return json.dumps(body, ensure_ascii=False, default=dict).encode(errors="replace")
