"""After the model's reply come its tools' results, or the user's next turn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from measurand.core.records import Item, Message, Prompt
from measurand.prompts.tools import call_text, results_text


def may_go_on(prompt: Prompt) -> bool:
    return bool(prompt.item.follow_ups or prompt.challenge or has_results(prompt.item))


def has_results(item: Item) -> bool:
    return any(tool.has_result for tool in item.tools)


def continued(prompt: Prompt, messages: Sequence[Message], item: Item | None = None) -> Prompt:
    """`messages` begin with the model's reply, which any prefill opened and will open again."""
    earlier, (reply, *rest), prefill = prompt.messages, messages, []
    if prompt.prefill:
        earlier, prefill = earlier[:-1], [earlier[-1]]
        reply = reply._replace(content=prompt.prefill + reply.content)
    added = [reply, *rest]
    if prompt.item.tools and not prompt.tools:
        added = list(as_text(added))
    return replace(prompt, context=(*earlier, *added, *prefill), item=item or prompt.item)


def as_text(messages: Iterable[Message]) -> Iterator[Message]:
    """With no tool interface: calls are the assistant's words, and their results the user's."""
    results: list[str] = []
    for message in messages:
        if message.role == "tool":
            results.append(message.content)
            continue
        said = message.content
        if results and message.role == "user":
            said = f"{results_text(results)}\n\n{said}"
        elif results:
            yield Message("user", results_text(results))
        results = []
        yield Message(
            message.role, "\n".join(filter(None, [said, *map(call_text, message.tool_calls)]))
        )
    if results:
        yield Message("user", results_text(results))
