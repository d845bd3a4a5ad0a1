"""Move a model to OpenAI's Responses route when the chat route sends it there."""

import re
from dataclasses import replace

from measurand.backends.served.address import APIS
from measurand.backends.served.line import Line
from measurand.backends.served.probes import Probes
from measurand.core.errors import UsageError
from measurand.core.hashes import digest

# In the words of OpenAI, of Azure, and of GitHub's gateway.
_NOT_ON_CHAT = re.compile(
    r"v1/responses|Responses API|not a chat model|chatCompletion operation does not work"
    r"|not accessible via the /chat/completions",
    re.IGNORECASE,
)


def on_working_route(probes: Probes) -> Probes:
    """These probes, or those of the Responses route, to which their line then leads."""
    line, chat = probes.line, probes.line.address
    if chat.api is not APIS["openai"]:
        return probes
    server, said = probes.server and digest(probes.server, "responses"), None
    if not Probes(line, server, probes.settings).has_stored_outcomes():
        said = probes.dialect(chat=True)["error"]
        # A base model is "not a chat model" either, and takes plain text.
        if not (said and _NOT_ON_CHAT.search(said) and probes.dialect(chat=False)["error"]):
            return probes
    line.address = replace(chat, api=APIS["openai-responses"])
    refuse_own_fields(line)
    moved = Probes(line, server, probes.settings)
    if error := moved.dialect(chat=True)["error"]:
        raise UsageError(
            f"{chat.url} refused a first request for {chat.model!r}: {str(said).rstrip('.')}. Its "
            f"Responses route said {error.rstrip('.')}. Check the model's name and --base-url."
        )
    return moved


def refuse_own_fields(line: Line) -> None:
    if names := [name for name in line.address.api.own_fields if name in line.extra_body]:
        raise UsageError(f"--extra-body: The harness sets {' and '.join(names)} itself.")
