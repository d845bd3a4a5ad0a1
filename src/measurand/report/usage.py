"""What asking a model will cost, and what it did cost, in words."""

from collections.abc import Mapping
from typing import Any

from measurand.core.phrases import counted
from measurand.core.records import Result


def cost_text(cost: Mapping[str, Any]) -> str:
    text = f"Cost: {counted(cost['requests'], 'request')}, {cost['cached']:,} of them cached."
    if cost["cached"] < cost["requests"]:
        most = cost["most_tokens_to_write"]
        text += f" About {round(cost['tokens_to_read'] + 50, -2):,} tokens to read"
        text += f", and at most {most:,} to write." if most else "."
    if budget := cost.get("thought_budget"):
        text += (
            f" The model thinks, so each thought may take up to {budget:,} tokens. --max-tokens "
            "limits a thought and its answer together."
        )
    if cost["assumed"]:
        text += (
            " The server has not been probed, so every readout is taken to work, and the model to "
            "think only if --thinking says so."
        )
    return text


def usage_lines(result: Result) -> list[str]:
    helpers = {f" to the {x}": result.details.get(x, {}) for x in ("extractor", "matcher")}
    askers = {"": result.details, **helpers}
    return [
        _usage_text(details["work"], whom)
        for whom, details in askers.items()
        if "requests_sent" in details.get("work", ())
    ]


def _usage_text(work: Mapping[str, Any], whom: str) -> str:
    retries = sum(work["retries"].values())
    text = f"Sent {counted(work['requests_sent'], 'request')}{whom}"
    text += f", {retries:,} of which had to be repeated" if retries else ""
    if work["prompt_tokens"] is not None:
        cached = f" ({work['cached_tokens']:,} from its cache)" if work["cached_tokens"] else ""
        text += (
            f". The model read {work['prompt_tokens']:,} tokens{cached} and wrote "
            f"{work['completion_tokens'] or 0:,}"
        )
    return f"{text}."
