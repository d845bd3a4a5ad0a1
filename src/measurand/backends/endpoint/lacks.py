"""What an endpoint's body has no place for, and how to give it one."""

from pathlib import Path

from measurand.backends.chat_only import beyond_chat
from measurand.backends.endpoint.dialogue import ScriptedTurn
from measurand.backends.endpoint.file import EndpointFile
from measurand.backends.protocol import NO_TOOLS, Generate, Lack, Request
from measurand.core.errors import UsageError
from measurand.core.settings import Settings, flag


def _no_place(what: str, placeholder: str, otherwise: str) -> Lack:
    advice = f"Put {placeholder} in the body in its file, or {otherwise}."
    return Lack(f"place for {what}", advice=advice)


NO_LATER_TURNS = _no_place(
    "a second turn", "{{messages}}, {{history}} or {{session}}", "test single turns"
)
NO_TOOL_RESULTS = _no_place(
    "a tool's result", "{{messages}} and {{tools}}, and no session,", "give the tools no results"
)
NO_CHANGE_OF_TOOLS = _no_place(
    "tools that change between turns", "{{messages}}, and no session,", "offer the same in all"
)


def lack_of(request: Request, file: EndpointFile) -> Lack | None:
    if lack := beyond_chat(request):
        return lack
    assert isinstance(request, Generate) and not isinstance(request.context, str)
    if request.tools and not file.reply.tool_calls:
        return NO_TOOLS
    if sampling := request.sampling:
        if sampling.temperature and "temperature" not in file.uses:
            otherwise = "leave --temperature out: --repeats asks several times without it"
            return _no_place("a temperature", "{{temperature}}", otherwise)
        if sampling.top_p < 1 and "top_p" not in file.uses:
            return _no_place("a top-p", "{{top_p}}", "leave --top-p out")
    opening = request.script.opening if isinstance(request, ScriptedTurn) else request.context
    roles = [message.role for message in opening]
    if "system" in roles and not file.sends_system:
        otherwise = "give no system prompt (tools that are offered as text go in one)"
        return _no_place("a system prompt", "{{system}}", otherwise)
    if len(roles) > 1 + (roles[0] == "system") and not file.sends_history:
        otherwise = "give no history or shots. A session holds only the service's own replies"
        return _no_place("earlier turns", "{{messages}} or {{history}}", otherwise)
    if request.goes_on and not (request.tools or file.sends_history or file.has_sessions):
        return NO_LATER_TURNS
    has_calls = any(message.role == "tool" or message.tool_calls for message in opening)
    if (has_calls and file.roles) or (roles[-1] == "tool" and "messages" not in file.uses):
        return NO_TOOL_RESULTS
    return None


def refuse_settings(settings: Settings, file: EndpointFile, path: Path) -> None:
    """Those that would silently do nothing, and that no request shows."""
    if settings.max_tokens and "max_tokens" not in file.uses:
        raise UsageError(f"--max-tokens needs {{{{max_tokens}}}} in the body in {path}.")
    for name in ("thinking", "template_arg"):
        if getattr(settings, name):
            raise UsageError(
                f"{flag(name)} cannot reach an endpoint. Set it in the body in {path}."
            )


def takes_tool_results(file: EndpointFile) -> bool:
    return file.sends_history and not file.has_sessions
