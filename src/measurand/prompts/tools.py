"""Tools as text, for a model that has no interface for them, or to compare with the one it has."""

import json
from collections.abc import Sequence

from measurand.core.tools import Offer, ToolCall

# The tags are those of the Hermes format, which many open models were tuned on.
_HOW_TO_CALL = (
    "To call a tool, reply with a line of this form, and one such line for each call:\n"
    '<tool_call>{"name": "its name", "arguments": {"an argument": "its value"}}</tool_call>\n'
    "If no tool is needed, or none fits, reply in plain words."
)
# Given its results with no word of what to do, a small model makes the same call again.
GO_ON = "Use these results to answer in plain words. Call a tool only if you still need more."


def tools_text(offers: Sequence[Offer]) -> str:
    listed = (json.dumps(offer.as_openai()["function"], ensure_ascii=False) for offer in offers)
    return "\n".join(["You can call these tools:", *listed, "", _HOW_TO_CALL])


def call_text(call: ToolCall) -> str:
    name = json.dumps(call.name, ensure_ascii=False)
    return f'<tool_call>{{"name": {name}, "arguments": {call.arguments}}}</tool_call>'


def results_text(results: Sequence[str]) -> str:
    return "\n".join(f"<tool_response>{result}</tool_response>" for result in results)
