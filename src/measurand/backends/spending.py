"""What a command has sent and spent, by model and role, and the caps on both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import Any

from pydantic_core import to_json

from measurand.core.errors import BackendError, UsageError
from measurand.core.prices import MODEL, Price, money
from measurand.core.records import TOKEN_COUNTS, Usage

# Tokens that a server may put around a prompt, such as its template's system prompt.
WRAPPING_TOKENS = 64
# Tokens that no request shows are taken to be at most this many times the most seen so far.
HEADROOM = 2
# A sum of prices may pass the cap that it equals by rounding.
_ROUNDING = 1 + 1e-9


class CapReachedError(BackendError):
    pass


class CostCapError(CapReachedError):
    pass


@dataclass(frozen=True)
class Allowance:
    """The requests and the money that a command may spend, on all its models together.

    `prices` go by a model's name or role. `model_name` is that of the model under test, if known.
    `earlier` are the accounts of an experiment's earlier runs, which count towards the caps.
    """

    most: int | None = None
    most_cost: float | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    model_name: str = ""
    role: str = MODEL
    alias: str = ""
    accounts: list["Account"] = field(default_factory=list)
    lock: RLock = field(default_factory=RLock)
    earlier: Sequence["Account"] = ()

    def for_role(self, role: str) -> "Allowance":
        """The same allowance, whose new accounts are those of a judge, extractor or matcher."""
        return replace(self, role=role)

    def given_as(self, alias: str) -> "Allowance":
        """The same allowance, whose next account also goes by what the user typed."""
        return replace(self, alias=alias)

    def _price_key(self, name: str) -> str | None:
        """A name may go without its prefix. A model that judges itself has its own price."""
        keys = [name, self.alias, name.partition(":")[2], self.role]
        if self.model_name and self.model_name in (name, self.alias):
            keys.append(MODEL)
        return next((key for key in keys if key in self.prices), None)

    def account(self, name: str) -> "Account":
        """That of a model that is paid for by the request. Opening it again gives the same."""
        for account in self.accounts:
            if account.role == self.role and name in (account.name, account.allowance.alias):
                return account
        key = self._price_key(name)
        if key is None and self.most_cost is not None:
            raise UsageError(
                f"--max-cost needs a price for the {self.role} {name}. Give --price "
                f"'{name}=INPUT/OUTPUT' for a million tokens, or '{name}=AMOUNT/request'. If it "
                "is free, give 0/0."
            )
        sharing = {x.name for x in self.accounts if x.price_key == key} - {name}
        if key == self.role == MODEL and sharing:
            raise UsageError(
                f"A --price with no name cannot be that of both {min(sharing)} and {name}. Give "
                "one for each, as --price NAME=INPUT/OUTPUT."
            )
        self.accounts.append(Account(self, name, key))
        return self.accounts[-1]

    @property
    def sent(self) -> int:
        return sum(account.sent for account in (*self.earlier, *self.accounts))

    @property
    def committed(self) -> float:
        """The most that can have been spent, once the requests in flight have ended."""
        accounts = *self.earlier, *self.accounts
        return sum(x.spent + x.in_doubt + sum(y.cost for y in x.in_flight) for x in accounts)

    @property
    def is_spent(self) -> bool:
        return self.most is not None and self.sent >= self.most

    def check(self) -> None:
        if self.is_spent:
            raise CapReachedError(f"--max-requests {self.most} was reached")

    def cannot_cap(self, name: str) -> UsageError:
        return UsageError(
            f"--max-cost cannot be kept, since the back end of {name} does not account for its "
            "requests. Leave it out, and limit the items with --limit."
        )

    def unused_prices(self) -> list[str]:
        used = {account.price_key for account in self.accounts}
        return [key for key in self.prices if key not in used]

    def as_dict(self, *, has_all: bool = True) -> dict[str, Any]:
        """`cost` is None if a part is unknown. `has_all` says that no model lacks an account."""
        known = sum(account.spent for account in self.accounts)
        is_whole = has_all and all(account.is_cost_known for account in self.accounts)
        return {
            "cost": known if is_whole else None,
            "known_cost": known,
            "max_cost": self.most_cost,
            "by_model": [account.as_dict() for account in self.accounts],
        }


@dataclass(frozen=True, eq=False)
class Hold:
    """What is set aside for one request. Its text and budget show at most `visible` tokens."""

    visible: Usage
    cost: float
    is_probe: bool


@dataclass
class Tally:
    """Replies and their tokens. `uncounted` ones lack a count that the price needs."""

    replies: int = 0
    uncounted: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: float = 0.0

    def add(self, usage: Usage, price: Price | None) -> None:
        self.replies += 1
        self.usage += usage
        if price:
            self.uncounted += not price.covers(usage)
            self.cost += price.of(usage)

    def as_dict(self, price: Price | None) -> dict[str, Any]:
        is_known = price and not (self.uncounted and not self.cost)
        return {
            "replies": self.replies,
            "uncounted": self.uncounted,
            **{name: getattr(self.usage, name) for name in TOKEN_COUNTS},
            "cost": self.cost if is_known else None,
        }


@dataclass(eq=False)
class Account:
    """One model in one role. Each request is reserved before it is sent, and then settled.

    `paid` includes the `probes`. `lost` requests got no answer and may yet be billed. `in_doubt` is
    the most that they, and the replies with no token counts, can have added to what is `spent`.
    """

    allowance: Allowance
    name: str
    price_key: str | None
    sent: int = 0
    probes_sent: int = 0
    retries: int = 0
    lost: int = 0
    in_doubt: float = 0.0
    paid: Tally = field(default_factory=Tally)
    probes: Tally = field(default_factory=Tally)
    cached: Tally = field(default_factory=Tally)
    in_flight: set[Hold] = field(default_factory=set)
    _unseen_read: int = 0
    _unseen_written: int = 0

    @property
    def role(self) -> str:
        return self.allowance.role

    @property
    def price(self) -> Price | None:
        return None if self.price_key is None else self.allowance.prices[self.price_key]

    @property
    def spent(self) -> float:
        return self.paid.cost

    @property
    def is_cost_known(self) -> bool:
        return not self.sent or (self.price is not None and not self.paid.uncounted)

    def reserve(self, sent: object, budget: int | None, *, is_probe: bool = False) -> Hold | None:
        """Set aside the worst case of a request, or return None if one in flight must end first.

        `sent` is all that the model will read, as anything that JSON can hold. `budget` is the most
        tokens that it may write, or None if we cannot limit that. With nothing in flight, a request
        that does not fit under a cap raises `CapReachedError`.
        """
        allowance, price = self.allowance, self.price
        visible, worst = Usage(), 0.0
        if price:
            # No token is shorter than a byte.
            read = len(to_json(sent, fallback=ascii)) + WRAPPING_TOKENS
            visible = Usage(prompt_tokens=read, completion_tokens=budget)
            worst = self._worst(visible)
        with allowance.lock:
            others = any(account.in_flight for account in allowance.accounts)
            obstacle = self._obstacle(worst, budget)
            if others and (obstacle or allowance.is_spent):
                return None
            allowance.check()
            if obstacle:
                raise CostCapError(obstacle)
            if self._must_learn_first():
                return None
            self.sent += 1
            self.probes_sent += is_probe
            self.in_flight.add(hold := Hold(visible, worst, is_probe))
            return hold

    def settle(self, hold: Hold, usage: Usage) -> None:
        """The request was answered."""
        with self.allowance.lock:
            self.in_flight.remove(hold)
            self.paid.add(usage, self.price)
            if hold.is_probe:
                self.probes.add(usage, self.price)
            if self.price and not self.price.covers(usage):
                self.in_doubt += max(0.0, hold.cost - self.price.of(usage))
            read = (usage.prompt_tokens or 0) - (hold.visible.prompt_tokens or 0)
            written = (usage.completion_tokens or 0) - (hold.visible.completion_tokens or 0)
            self._unseen_read = max(self._unseen_read, read)
            self._unseen_written = max(self._unseen_written, written)

    def release(self, hold: Hold, *, may_be_billed: bool) -> None:
        """The request failed. One that a server refused is free; one that timed out may not be."""
        with self.allowance.lock:
            self.in_flight.remove(hold)
            if may_be_billed:
                self.lost += 1
                self.in_doubt += hold.cost

    def _worst(self, visible: Usage) -> float:
        assert self.price
        read = (visible.prompt_tokens or 0) + HEADROOM * self._unseen_read
        written = (visible.completion_tokens or 0) + HEADROOM * self._unseen_written
        return self.price.of(Usage(prompt_tokens=read, completion_tokens=written))

    def _must_learn_first(self) -> bool:
        """Only replies show the unseen tokens, so under a cap no more fly than have come back."""
        if self.allowance.most_cost is None or not (self.price and self.price.is_by_token):
            return False
        return len(self.in_flight) >= max(1, self.paid.replies - self.probes.replies)

    def _obstacle(self, worst: float, budget: int | None) -> str:
        cap = self.allowance.most_cost
        if cap is None:
            return ""
        if budget is None and 0 < self.paid.uncounted == self.paid.replies:
            return (
                f"--max-cost cannot be kept, since {self.name} reports no token counts. Give it a "
                "price by the request, as in --price 0.002/request"
            )
        committed = self.allowance.committed
        is_free = self.price and not (self.price.is_by_token or self.price.request)
        if is_free or committed + worst <= cap * _ROUNDING:
            return ""
        return (
            f"--max-cost {cap:g} was reached: {money(max(0, cap - committed))} is left, and the "
            f"next request to {self.name} could cost {money(worst)}"
        )

    def as_dict(self) -> dict[str, Any]:
        price = self.price
        return {
            "model": self.name,
            "role": self.role,
            "price": price and price.model_dump(exclude_none=True),
            "requests_sent": self.sent,
            "retries": self.retries,
            "lost": self.lost,
            **self.paid.as_dict(price),
            "probes": {"requests_sent": self.probes_sent, **self.probes.as_dict(price)},
            "from_cache": self.cached.as_dict(price),
        }
