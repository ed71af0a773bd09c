"""Cost from the prices that the user gives, or an estimate from the list prices in the `prices` extra."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from attrs import Attribute, evolve, field, frozen

from skilleval._core.errors import ConfigError
from skilleval._core.events import Usage

# Only their makers serve these, so a gateway or a proxy at any address pays for them. Open weights may run for free.
_HOSTED_ONLY = re.compile(r"claude-|gemini-|chatgpt-|gpt-\d|o\d+($|-)")


def _check(_: object, attribute: Attribute[Any], price: object) -> None:
    if price is None and attribute.default is None:
        return
    if isinstance(price, bool) or not isinstance(price, int | float) or not 0 <= price < math.inf:
        raise ConfigError(f"prices.{attribute.name}: expected dollars per million tokens, not {price!r}")


@frozen(kw_only=True)
class Prices:
    """The prices of a model's tokens, in US dollars per million.

    Args:
        input: The price of input tokens.
        output: The price of output tokens.
        cache_read: The price of tokens that are read from the cache. The default is `input`.
        cache_write: The price of tokens that are written to the cache. The default is `input`.
    """

    input: float = field(validator=_check)
    output: float = field(validator=_check)
    cache_read: float | None = field(default=None, validator=_check)
    cache_write: float | None = field(default=None, validator=_check)


def cost(usage: Usage, prices: Prices) -> float | None:
    """The cost of some usage in US dollars, or None if its token counts are unknown."""
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    amounts = (
        (usage.input_tokens, prices.input),
        (usage.output_tokens, prices.output),
        (usage.cache_read_tokens, prices.cache_read),
        (usage.cache_write_tokens, prices.cache_write),
    )
    return sum((tokens or 0) * (prices.input if price is None else price) for tokens, price in amounts) / 1e6


def with_estimate(usage: Usage, model: str, url: str | None = None) -> Usage:
    """The usage of one request, with its cost at list prices if it has none and they are known. It blocks."""
    if usage.cost_usd is not None or usage.input_tokens is None:
        return usage
    estimate = _list_price(usage, model, url)
    return usage if estimate is None else evolve(usage, cost_usd=estimate, cost_is_estimate=True)


def with_total_estimate(total: Usage, requests: Iterable[tuple[str, Usage]]) -> Usage:
    """`total`, with the cost of its requests if it has none and each has a price. It blocks.

    Each request comes with its model, and is priced alone because a long prompt has a higher rate.
    """
    if total.cost_usd is not None:
        return total
    costs = [with_estimate(usage, model).cost_usd for model, usage in requests if usage.total_tokens]
    if not costs or None in costs:
        return total
    return evolve(total, cost_usd=sum(filter(None, costs)), cost_is_estimate=True)


def has_list_price(model: str, url: str | None = None) -> bool:
    return _list_price(Usage(), model, url) is not None


def _list_price(usage: Usage, model: str, url: str | None) -> float | None:
    name = model.rpartition("/")[2]
    is_hosted_only = _HOSTED_ONLY.match(name)
    if not is_hosted_only and not (url or "").startswith("https:"):
        return None
    try:
        import genai_prices  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    tokens = genai_prices.Usage(
        input_tokens=(usage.input_tokens or 0) + read + written,
        output_tokens=usage.output_tokens or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    lookups = [(model, url)] if url else []
    lookups_by_name = [(name, None)] if is_hosted_only else []
    for reference, address in (*lookups, *lookups_by_name):
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(tokens, reference, provider_api_url=address).total_price)
    return None
