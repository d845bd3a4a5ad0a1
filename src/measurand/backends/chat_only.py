"""What every model lacks that only takes messages and returns text."""

from measurand.backends.protocol import Generate, Hidden, Lack, Request


def beyond_chat(request: Request) -> Lack | None:
    if isinstance(request, Hidden):
        return Lack("hidden states")
    if not isinstance(request, Generate):
        return Lack("log probabilities")
    if request.allowed:
        return Lack("constrained output")
    if isinstance(request.context, str):
        return Lack("completion of plain text", "--no-chat")
    if request.context[-1].role == "assistant":
        return Lack("continuation of a prefill", "--prefill")
    return None
