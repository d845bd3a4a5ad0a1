"""Whether a server can answer a request, judged by what the probes have shown."""

from measurand.backends.protocol import (
    NO_TOOLS,
    Generate,
    Hidden,
    Lack,
    NextToken,
    Request,
    Rolling,
    Score,
)
from measurand.backends.served.dialects import switch_of
from measurand.backends.served.probes import SMALL_BUDGET, Probes
from measurand.backends.served.translate import prefill_of
from measurand.backends.served.wire import JSON_SCHEMA
from measurand.core.errors import UsageError

NO_TOP_TOKENS = Lack("log probabilities")
NO_PROMPT_SCORES = Lack("log probabilities of a prompt")
NO_PLAIN_TEXT = Lack("completion of plain text", "--no-chat")


def lack_of(request: Request, probes: Probes) -> Lack | None:
    """What needs no probe comes first, so that a dry run can tell it."""
    api, chat = probes.api, not isinstance(request.context, str)
    if isinstance(request, Hidden):
        return Lack("hidden states")
    if not (chat or api.takes_plain_text):
        return NO_PLAIN_TEXT
    if isinstance(request, NextToken) and not api.top_tokens(chat=chat):
        return NO_TOP_TOKENS
    if isinstance(request, Score | Rolling) and not api.prompt_scores(chat=chat):
        return NO_PROMPT_SCORES
    if isinstance(request, Generate) and request.tools:
        if "tools" in probes.line.extra_body:
            raise UsageError("--extra-body has tools, which would replace the items'. Remove them.")
        if not chat or probes.tools()["obstacle"]:
            return NO_TOOLS
    dialect = probes.dialect(chat=chat)
    if not chat and (dialect["error"] or probes.is_templated()):
        return NO_PLAIN_TEXT
    if isinstance(request, Score | Rolling):
        if chat and dialect["thinks"] and probes.settings.thinking not in (None, "off"):
            return Lack("log probabilities after a thought")
        return _for_scores(request, probes, chat)
    if prefill_of(request.context) and not probes.prefill():
        return Lack("continuation of a prefill", "--prefill")
    if isinstance(request, Generate) and not request.allowed:
        return _for_budget(request, probes, chat) or _for_sampling(request, probes, chat)
    if dialect["thinks"]:
        return Lack("reply without thinking")
    if isinstance(request, Generate):
        way = probes.constraint(chat=chat)
        if not way:
            return Lack("constrained output")
        if way == JSON_SCHEMA and prefill_of(request.context):
            return Lack("constrained output after a prefill")
        return _for_sampling(request, probes, chat)
    return None if probes.top_tokens(chat=chat) else NO_TOP_TOKENS


def _for_scores(request: Score | Rolling, probes: Probes, chat: bool) -> Lack | None:
    if not (scores := probes.prompt_scores(chat=chat)):
        return Lack("log probabilities of a chat prompt") if chat else NO_PROMPT_SCORES
    if isinstance(request, Rolling) and request.stride:
        return Lack("windows over a long text", "--stride")
    if not scores["start_token"] and (isinstance(request, Rolling) or not request.context):
        flag = "" if isinstance(request, Rolling) else "--unconditional"
        return Lack("probability for a text's first token", flag)
    return None


def _for_budget(request: Generate, probes: Probes, chat: bool) -> Lack | None:
    """A budget that is too small is raised, unless it is the user's."""
    if (budget := request.max_tokens) != probes.settings.max_tokens:
        return None
    least = probes.api.least_budget(switch_of(probes.dialect(chat=chat)))
    if budget < SMALL_BUDGET:
        least = probes.least_budget(chat=chat)
    return Lack(f"budget under {least:,} tokens", "--max-tokens") if budget < least else None


def _for_sampling(request: Generate, probes: Probes, chat: bool) -> Lack | None:
    if not request.sampling:
        return None
    refused = probes.dialect(chat=chat)["refused"]
    # Models that refuse a temperature sample at 1.
    if "temperature" in refused and request.sampling.temperature != 1:
        return Lack("temperature but 1", "--temperature")
    if request.sampling.top_p < 1 and "top_p" in refused:
        return Lack("choice of top-p", "--top-p")
    # Now, since no probe can run once the calls have begun.
    probes.sampling_on(chat=chat)
    return None
