"""What all the runs of an experiment will cost, and what they did."""

from collections.abc import Mapping, Sequence
from typing import Any

from measurand.backends.spending import Allowance
from measurand.core.records import Result
from measurand.session.membership import Membership

Facts = Mapping[str, Any]
_COUNTS = (
    *("observations", "requests", "least_requests", "cached", "later_turns"),
    *("most_further_requests", "tokens_to_read", "most_tokens_to_read", "most_tokens_to_write"),
)
_AMOUNTS = ("least_cost", "most_cost")


def whole_cost(costs: Sequence[Facts], max_cost: float | None) -> dict[str, Any]:
    """In the form of one run's forecast."""
    by_payee: dict[tuple[str, str], list[Facts]] = {}
    for entry in (entry for cost in costs for entry in cost["by_model"]):
        by_payee.setdefault((entry["model"], entry["role"]), []).append(entry)
    by_model = [
        {x: value if isinstance(value, str) else _sum(parts, x) for x, value in parts[0].items()}
        for parts in by_payee.values()
    ]
    return {
        **{name: _sum(costs, name) for name in _COUNTS},
        "thought_budget": max(cost["thought_budget"] for cost in costs),
        "assumed": any(cost["assumed"] for cost in costs),
        "by_model": by_model,
        **{name: _sum(by_model, name) for name in _AMOUNTS},
        "max_cost": max_cost,
    }


def _sum(parts: Sequence[Facts], name: str) -> Any:
    """Unknown if any part is."""
    values = [part[name] for part in parts]
    return sum(values) if values and None not in values else None


def whole_spending(shared: Membership, results: Sequence[Result]) -> dict[str, Any] | None:
    """A run that failed has spent too."""
    accounts = [account for allowance in shared.allowances for account in allowance.accounts]
    has_all = all(x.details.get("spending", {}).get("cost", 0) is not None for x in results)
    whole = Allowance(most_cost=shared.max_cost, accounts=accounts)
    return whole.as_dict(has_all=has_all) if accounts else None
