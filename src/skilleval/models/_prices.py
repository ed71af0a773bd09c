"""Cost from prices that the user gives. None are built in, because they go stale."""

from __future__ import annotations

import math
from typing import Any

from attrs import Attribute, field, frozen

from skilleval._core.errors import ConfigError
from skilleval._core.events import Usage


def _check(_: object, attribute: Attribute[Any], price: object) -> None:
    if price is None and attribute.default is None:
        return
    if isinstance(price, bool) or not isinstance(price, int | float) or not 0 <= price < math.inf:
        raise ConfigError(f"prices.{attribute.name}: expected dollars per million tokens, not {price!r}")


@frozen(kw_only=True)
class Prices:
    """US dollars per million tokens. Cached tokens with no price of their own cost as much as input."""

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
