"""What asking a model will cost, and what it did cost and take, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from measurand.core.latencies import LATENCIES
from measurand.core.phrases import counted
from measurand.core.prices import MODEL, money
from measurand.core.records import Estimate, Result

Facts = Mapping[str, Any]


def cost_text(cost: Facts) -> str:
    fewest = f"{cost['least_requests']:,} to " if cost["least_requests"] < cost["requests"] else ""
    requests = counted(cost["requests"], "request")
    text = f"Cost: {fewest}{requests}, {cost['cached']:,} of them cached."
    if later := cost["later_turns"]:
        text += f" {later:,} of the requests are for later turns."
    if further := cost["most_further_requests"]:
        text += f" Up to {further:,} more may follow, depending on the replies."
    if cost["cached"] < cost["requests"] or further:
        least, most = (
            round((cost[name] or 0) + 50, -2) for name in ("tokens_to_read", "most_tokens_to_read")
        )
        text += f" About {least:,}{f' to {most:,}' if most > least else ''} tokens to read"
        written = cost["most_tokens_to_write"]
        text += f", and at most {written:,} to write." if written else "."
    if budget := cost.get("thought_budget"):
        text += (
            f" The model thinks, so each thought may take up to {budget:,} tokens. --max-tokens "
            "limits a thought and its answer together."
        )
    if cost["assumed"]:
        text += (
            " The server has not been probed, which takes about 10 small requests more, so the "
            "model is taken to think only if --thinking says so."
        )
    if fewest:
        text += " The fewest requests are for a server that offers nothing but text."
    return "\n".join([text, *_foreseen(cost)])


def _foreseen(cost: Facts) -> Iterator[str]:
    entries = cost["by_model"]
    has_prices = any(entry["least_cost"] is not None for entry in entries)
    for entry in entries:
        is_helper = entry["role"] != MODEL
        parts = [f"up to {counted(entry['possible'], 'request')}"] if is_helper else []
        if has_prices:
            parts.append(_range_text(entry))
        if parts:
            yield f"The {entry['role']} {entry['model']}: {', '.join(parts)}."
    if has_prices and len(entries) > 1:
        yield f"In all: {'unknown' if cost['least_cost'] is None else _range_text(cost)}."
    if (cap := cost["max_cost"]) and entries:
        fits = cost["most_cost"] is not None and cost["most_cost"] <= cap
        if not fits:
            verb = "will" if cost["least_cost"] > cap else "may"
            yield f"--max-cost {cap:g} {verb} stop the run early."


def _range_text(cost: Facts) -> str:
    least, most = cost["least_cost"], cost["most_cost"]
    if least is None:
        return "no price is given, so its cost is unknown"
    if most is None:
        opening = f"from about {money(least)} at your prices, with " if least else ""
        return f"{opening}no upper bound, since tokens that we cannot limit are paid for"
    if least == most:
        return f"{money(most)} at your prices"
    span = f"about {money(least)} to" if least else "up to about"
    return f"{span} {money(most)} at your prices"


def usage_lines(result: Result) -> list[str]:
    spending = result.details.get("spending", {"by_model": []})
    accounts = spending["by_model"]
    unaccounted = _work_lines(result.details, {account["role"] for account in accounts})
    return [*_latency_lines(result, accounts), *unaccounted, *spending_lines(spending)]


def spending_lines(spending: Facts) -> list[str]:
    entries = [x for x in spending["by_model"] if x["requests_sent"] or x["from_cache"]["replies"]]
    has_prices = any(entry["price"] for entry in entries)
    lines = []
    for entry in entries:
        whom = f" to the {entry['role']} {entry['model']}"
        sent = _sent_text(entry, whom if len(entries) > 1 or entry["role"] != MODEL else "")
        lines.append(f"{sent} {_cost_text(entry)}" if has_prices else sent)
    if has_prices and (len(entries) > 1 or spending["max_cost"]):
        lines.append(_total_text(spending))
    return lines


def _work_lines(details: Facts, accounted: set[str]) -> Iterator[str]:
    """For the roles with no account, in an earlier version's result or with a plugin's back end."""
    askers = {MODEL: details, **{x: details.get(x, {}) for x in ("extractor", "matcher")}}
    for role, facts in askers.items():
        if role not in accounted and "requests_sent" in (work := facts.get("work", ())):
            whom = "" if role == MODEL else f" to the {role}"
            yield _sent_text({**work, "retries": sum(work["retries"].values())}, whom)


def _sent_text(work: Facts, whom: str) -> str:
    text = f"Sent {counted(work['requests_sent'], 'request')}{whom}"
    if probes := work.get("probes", {}).get("requests_sent"):
        text += f" ({probes:,} to probe the server)"
    if retries := work["retries"]:
        text += f", {retries:,} of which had to be repeated"
    if work["prompt_tokens"] is not None:
        cached = f" ({work['cached_tokens']:,} from its cache)" if work["cached_tokens"] else ""
        text += f". It read {work['prompt_tokens']:,} tokens{cached}"
        if work["completion_tokens"] is not None:
            text += f" and wrote {work['completion_tokens']:,}"
        if thought := work.get("reasoning_tokens"):
            text += f" ({thought:,} in reasoning)"
    return f"{text}."


def _cost_text(entry: Facts) -> str:
    if not entry["price"]:
        return "It has no price, so its cost is unknown."
    if entry["cost"] is None:
        text = "It reported no token counts, so its cost is unknown: price it as AMOUNT/request."
    else:
        text = f"That cost {_amount(entry)}."
        if entry["uncounted"]:
            text += f" Token counts were missing on {entry['uncounted']:,} of its replies."
    if entry["lost"]:
        text += f" {counted(entry['lost'], 'request')} got no usable reply, and may be billed too."
    if entry["from_cache"]["cost"]:
        text += f" The cache saved {_amount(entry['from_cache'])}."
    return text


def _amount(tally: Facts) -> str:
    return f"{'at least ' if tally['uncounted'] else ''}{money(tally['cost'])}"


def _total_text(spending: Facts) -> str:
    known, cap = spending["known_cost"], spending["max_cost"]
    if spending["cost"] is None and not known:
        return "The total cost is unknown."
    text = f"Spent {'' if spending['cost'] is not None else 'at least '}{money(known)} in all"
    if cap and known > cap * (1 + 1e-9):
        return (
            f"{text}, which passes --max-cost {cap:g}: a request took more tokens than we could "
            "limit or foresee."
        )
    return f"{text}, of --max-cost {cap:g}." if cap else f"{text}."


def _latency_lines(result: Result, accounts: list[Facts]) -> Iterator[str]:
    by_model: dict[str, list[Estimate]] = {}
    for estimate in result.estimates:
        if estimate.name in LATENCIES:
            by_model.setdefault(estimate.by["model"], []).append(estimate)
    for model, (median, high, *_) in by_model.items():
        whose = f" of {model}" if len(by_model) > 1 else ""
        yield (
            f"Latency{whose}, over {counted(median.n, 'request')}: median {_seconds(median)}, "
            f"95th percentile {_seconds(high)}."
        )
    asked = [account for account in accounts if account["role"] == MODEL]
    was_sent = any(
        account["requests_sent"] > account["probes"]["requests_sent"] for account in asked
    )
    if not (by_model or was_sent) and any(account["from_cache"]["replies"] for account in asked):
        yield "No latency: every reply came from the cache. --no-cache measures it again."


def _seconds(latency: Estimate) -> str:
    assert latency.value is not None
    scale, unit = (1, "s") if latency.value >= 1 else (1000, "ms")

    def shown(seconds: float) -> str:
        return f"{seconds * scale:,.0f}" if seconds * scale >= 100 else f"{seconds * scale:.3g}"

    if latency.low is None or latency.high is None:
        return f"{shown(latency.value)} {unit} (too few for an interval)"
    return f"{shown(latency.value)} {unit} ({shown(latency.low)} to {shown(latency.high)})"
