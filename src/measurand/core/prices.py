"""The prices that a user gives, in any one currency. There is no built-in list."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from measurand.core.records import Usage

# The role, and the key in a list of prices, of the model under test.
MODEL = "model"
HOW_TO_WRITE = (
    "Write INPUT/OUTPUT for a million tokens, as in 2.5/10, INPUT/OUTPUT/CACHED with a price for "
    "cached input, or 0.002/request. Put NAME= before the price of a judge or another model"
)
_AMOUNT = r"[$€£]?(\d+\.?\d*(?:e-?\d+)?|\.\d+)"
_BY_TOKEN = re.compile(rf"{_AMOUNT}/{_AMOUNT}(?:/{_AMOUNT})?")
_BY_REQUEST = re.compile(rf"{_AMOUNT}/request")

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(BaseModel):
    """For a million tokens, but for `request`. Cached input costs as input unless it is priced."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: Amount | None = None
    output: Amount | None = None
    cached: Amount | None = None
    request: Amount | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        has_tokens = (self.input, self.output, self.cached) != (None, None, None)
        if None in (self.input, self.output) if has_tokens else self.request is None:
            raise ValueError("A price needs both input and output, or else request")
        return self

    @property
    def is_by_token(self) -> bool:
        return bool(self.input or self.output or self.cached)

    def covers(self, usage: Usage) -> bool:
        """Whether the usage has every count that this price needs."""
        needed = ((self.input, usage.prompt_tokens), (self.output, usage.completion_tokens))
        return all(count is not None for rate, count in needed if rate)

    def of(self, usage: Usage, requests: int = 1) -> float:
        """Cached tokens are among the prompt's, and reasoning tokens among the completion's."""
        read = usage.prompt_tokens or 0
        cached = 0 if self.cached is None else min(usage.cached_tokens or 0, read)
        by_token = (
            (read - cached) * (self.input or 0)
            + cached * (self.cached or 0)
            + (usage.completion_tokens or 0) * (self.output or 0)
        )
        return by_token / 1e6 + requests * (self.request or 0)


def parse_prices(given: object) -> object:
    """From texts such as "2.5/10" and "judge=0.002/request", or from a mapping by name."""
    if isinstance(given, Mapping):
        is_one = given.keys() <= Price.model_fields.keys()
        pairs = [(MODEL, given)] if given and is_one else list(given.items())
    elif given is None:
        return None
    else:
        texts = given if isinstance(given, list | tuple) else [given]
        pairs = [str(text).rpartition("=")[::2] for text in texts]
    prices = {}
    for written_name, price in pairs:
        if (name := str(written_name).strip() or MODEL) in prices:
            raise ValueError(f"There are two prices for {name!r}. {HOW_TO_WRITE}")
        prices[name] = price if isinstance(price, Mapping | Price) else _parsed(str(price))
    return prices or None


def _parsed(text: str) -> dict[str, float]:
    """A price by token and one by request may be joined by a plus."""
    amounts: dict[str, str | None] = {}
    for part in "".join(text.lower().split()).split("+"):
        if (match := _BY_TOKEN.fullmatch(part)) and "input" not in amounts:
            amounts |= zip(("input", "output", "cached"), match.groups(), strict=True)
        elif (match := _BY_REQUEST.fullmatch(part)) and "request" not in amounts:
            amounts["request"] = match[1]
        else:
            raise ValueError(HOW_TO_WRITE)
    return {name: float(amount) for name, amount in amounts.items() if amount}


def money(amount: float) -> str:
    """To the cent, or to three significant digits. The currency is the user's, and unknown."""
    if amount >= 1 or not amount:
        return f"{amount:,.2f}"
    exponent = int(f"{amount:e}".partition("e")[2])
    return f"{amount:.{2 - exponent}f}"
