"""After the model's reply come its tools' results, or the user's next turn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from measurand.core.records import Item, Message, Prompt
from measurand.prompts.tools import GO_ON, call_text, results_text, tools_text


def may_go_on(prompt: Prompt) -> bool:
    return bool(prompt.item.follow_ups or prompt.challenge or has_results(prompt.item))


def has_results(item: Item) -> bool:
    return any(tool.has_result for tool in item.tools)


def continued(prompt: Prompt, messages: Sequence[Message], item: Item | None = None) -> Prompt:
    """`messages` begin with the model's reply, which any prefill opened and will open again."""
    earlier, (reply, *rest), prefill = prompt.messages, messages, []
    if prompt.prefill:
        earlier, prefill = earlier[:-1], [earlier[-1]]
        # The text beside a call was read with the prefill, which may be a part of the call.
        reply = reply._replace(content=("" if reply.tool_calls else prompt.prefill) + reply.content)
    added = [reply, *rest]
    if prompt.item.tools and not prompt.tools:
        added = list(as_text(added))
    prompt = replace(prompt, context=(*earlier, *added, *prefill))
    return _about(prompt, item) if item else prompt


def _about(prompt: Prompt, item: Item) -> Prompt:
    """A later turn may have tools of its own, which take the place of those before."""
    before, offers = (tuple(tool.offer for tool in x.tools) for x in (prompt.item, item))
    if before == offers:
        return replace(prompt, item=item)
    if prompt.tools:
        return replace(prompt, item=item, tools=offers)
    system, *rest = prompt.messages
    listed = system.content.replace(tools_text(before), tools_text(offers))
    return replace(prompt, item=item, context=(system._replace(content=listed), *rest))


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
            yield _results_alone(results)
        results = []
        yield Message(
            message.role, "\n".join(filter(None, [said, *map(call_text, message.tool_calls)]))
        )
    if results:
        yield _results_alone(results)


def _results_alone(results: Sequence[str]) -> Message:
    return Message("user", f"{results_text(results)}\n\n{GO_ON}")
