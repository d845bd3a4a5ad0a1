"""Find the settings that an endpoint takes, and the switch that makes its model think or not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from measurand.answers.thinking import is_opened_by_prompt
from measurand.backends.served.budgets import Limits
from measurand.backends.served.line import Line
from measurand.backends.served.thoughts import has_thought, without_empty_thought
from measurand.backends.served.wire import TEMPLATE_ARGS, Api, Call, CallError, Completion, Fields
from measurand.core.errors import BackendError, UsageError
from measurand.core.records import Context, Message
from measurand.core.settings import Settings

QUESTION = "Count from one to five in words."
# For a model that thinks only when it needs to.
PUZZLE = "How many primes lie between 1000 and 1100? Reply with the number alone."
# Room to finish a thought about either question.
LONG_BUDGET = 2048
# Fields that a run can do without, to drop when an error names none.
DISPENSABLE = (
    "seed",
    "stop",
    "stop_sequences",
    "frequency_penalty",
    "presence_penalty",
    "reasoning.summary",
)
# Arguments of a template by which the user has decided on thinking.
_THINKING_ARGS = {"enable_thinking", "thinking", "reasoning_effort"}


class Dialect(TypedDict):
    """How to call one endpoint. `error` says why it cannot be used, if it cannot.

    `opened` says that the template opens the thought and nothing marks it until it closes, and
    `opened_by_default` that this is so with no switch. `rambles` says that the probe never ended,
    which may be such a thought. `echoes_tags` says that replies begin with the template's own tags.
    """

    error: str | None
    refused: list[str]
    thinking_off: Fields
    thinking_on: Fields
    template_args: Fields
    template_args_show: bool
    thinks: bool
    opened: bool
    opened_by_default: bool
    rambles: bool
    echoes_tags: bool
    prompt_tokens: int | None
    begins_with_space: bool


UNTRIED = Dialect(
    error=None,
    refused=[],
    thinking_off={},
    thinking_on={},
    template_args={},
    template_args_show=False,
    thinks=False,
    opened=False,
    opened_by_default=False,
    rambles=False,
    echoes_tags=False,
    prompt_tokens=None,
    begins_with_space=False,
)


def switch_of(dialect: Dialect) -> Fields:
    """The fields that carry the thinking switch and the template's arguments."""
    switch = {**dialect["thinking_off"], **dialect["thinking_on"]}
    if dialect["template_args"]:
        switch[TEMPLATE_ARGS] = {**switch.get(TEMPLATE_ARGS, {}), **dialect["template_args"]}
    return switch


def without_echoed_tags(reply: Completion, context: Context, dialect: Dialect) -> Completion:
    """They come before a prefill too, whether or not the model thinks."""
    is_prefilled = not isinstance(context, str) and context[-1].role == "assistant"
    return without_empty_thought(reply) if dialect["echoes_tags"] or is_prefilled else reply


def call_in(dialect: Dialect, api: Api, context: Context, budget: int, settings: Fields) -> Call:
    """With those of the `settings` that the endpoint takes."""
    refused, switch = dialect["refused"], switch_of(dialect)
    name = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
    fields = {k: value for k, value in {**settings, **api.neutral}.items() if k not in refused}
    return Call(context, {name: max(budget, api.least_budget(switch)), **fields, **switch})


@dataclass(frozen=True)
class Negotiation:
    """`budget` is that of a short probe. `other_works` says that the other endpoint does."""

    line: Line
    ask: Callable[[Call], Completion | CallError]
    settings: Settings
    limits: Limits
    budget: int
    chat: bool
    other_works: bool

    @property
    def api(self) -> Api:
        return self.line.address.api

    def dialect(self) -> Dialect:
        usual = self._negotiate(UNTRIED)
        if usual["error"] or not self.chat:
            return usual
        start, is_off = self._with_template_args(usual), self.settings.thinking in (None, "off")
        chosen = self._switched_off(start) if is_off else self._switched_on(start)
        was_thought = usual["rambles"] and not chosen["rambles"]
        return {**chosen, "opened_by_default": usual["opened"] or was_thought}

    def _with_template_args(self, usual: Dialect) -> Dialect:
        if not (args := self.settings.template_arg):
            return usual
        dialect = self._negotiate({**self._after(usual), "template_args": args})
        if error := dialect["error"]:
            raise UsageError(
                f"{self.line.address.url} refused --template-arg, which is sent as "
                f"{TEMPLATE_ARGS}: {error.rstrip('.')}. Leave it out."
            )
        before, after = ((x["prompt_tokens"], x["thinks"]) for x in (usual, dialect))
        return {**dialect, "template_args_show": before != after}

    def _switched_off(self, usual: Dialect) -> Dialect:
        ways, extra = self.api.thinking_off, self.line.extra_body
        insists = self.settings.thinking == "off"
        named = {name for way in ways for name in way} & extra.keys()
        if not insists and (named or _THINKING_ARGS & usual["template_args"].keys()):
            is_off = any(way.items() <= extra.items() for way in ways)
            may_think = bool(named) and not is_off and self._may_think_unseen(usual)
            return {**usual, "thinks": usual["thinks"] or may_think}
        if not (usual["thinks"] or usual["rambles"]):
            if not (insists or self._may_think_unseen(usual)):
                return usual
            # No reply can show that a switch works, and these arguments are the most often ignored.
            ways = sorted(ways, key=lambda way: TEMPLATE_ARGS in way)
        any_taken = False
        for way in ways:
            dialect = self._negotiate({**self._after(usual), "thinking_off": way})
            any_taken = any_taken or not dialect["error"]
            if not (dialect["error"] or dialect["thinks"] or dialect["rambles"]):
                return dialect
            if usual["rambles"] and any_taken:
                # Each try is a long reply.
                break
        if usual["thinks"] or any_taken:
            return usual
        # Every switch was refused, so it always thinks or never does.
        vendors = self.api.thinking_on(None)[:1]
        tries = (self._negotiate({**self._after(usual), "thinking_on": way}) for way in vendors)
        return {**usual, "thinks": any(not dialect["error"] for dialect in tries)}

    def _switched_on(self, usual: Dialect) -> Dialect:
        effort = None if self.settings.thinking == "on" else self.settings.thinking
        if usual["thinks"] and not effort:
            return usual
        taken: list[Dialect] = []
        ways = [*(self.api.thinking_on(effort) if effort else ()), *self.api.thinking_on(None)]
        for way in ways:
            dialect = self._negotiate({**self._after(usual), "thinking_on": way})
            if dialect["error"]:
                continue
            if dialect["rambles"]:
                return {**dialect, "thinks": True, "opened": True}
            if dialect["thinks"] or self._may_think_unseen(dialect) or self._ponders(dialect):
                return {**dialect, "thinks": True}
            taken.append(dialect)
        return taken[0] if taken and not usual["thinks"] else usual

    def _may_think_unseen(self, dialect: Dialect) -> bool:
        """Some models decide for each request. OpenAI's refuse a temperature while they may."""
        return self.api.thinks_at_will or "temperature" in dialect["refused"]

    def _ponders(self, dialect: Dialect) -> bool:
        return _shows_thinking(self.ask(self._call(dialect, PUZZLE, self.budget)), dialect)

    def _after(self, usual: Dialect) -> Dialect:
        """Where the next try starts. Which settings a model takes depends on whether it thinks."""
        refused = [x for x in usual["refused"] if x in self.api.neutral or x == "max_tokens"]
        return {
            **UNTRIED,
            "refused": refused,
            "template_args": usual["template_args"],
            "template_args_show": usual["template_args_show"],
        }

    def _call(self, dialect: Dialect, text: str, budget: int, stop: Sequence[str] = ()) -> Call:
        settings = self.api.settings(None, stop)
        return call_in(dialect, self.api, asking(text, self.chat), budget, settings)

    def _negotiate(self, dialect: Dialect) -> Dialect:
        """Send every setting, and leave out those that the server refuses."""
        switch, address = switch_of(dialect), self.line.address
        while True:
            call = self._call(dialect, QUESTION, self.budget, stop=["END"])
            reply = self.ask(call)
            if isinstance(reply, Completion):
                return self._judged(dialect, reply)
            if reply.ran_out:
                return {**dialect, "thinks": True}
            if reply.status == 403 and self.chat and not switch:
                raise UsageError(f"{address.url} denies access: {reply} {address.key_advice()}")
            if dropped := self._to_drop(call, reply, switch):
                dialect = {**dialect, "refused": dialect["refused"] + dropped}
            elif reply.transient and not switch and (self.chat or not self.other_works):
                raise unreachable(self.line, reply)
            else:
                return {**dialect, "error": str(reply)}

    def _judged(self, dialect: Dialect, reply: Completion) -> Dialect:
        if (bare := without_empty_thought(reply)) != reply and self._echoes_tags(dialect):
            dialect, reply = {**dialect, "echoes_tags": True}, bare
        dialect = {
            **dialect,
            "thinks": _shows_thinking(reply, dialect),
            "opened": self.chat and is_opened_by_prompt(reply.text),
            "prompt_tokens": reply.usage.prompt_tokens,
            "begins_with_space": reply.text.startswith(" "),
        }
        if dialect["thinks"] or reply.finish != "length" or not self.chat:
            return dialect
        # Only its end tells a wordy answer from a thought that the template opened.
        whole = self._at_length(dialect)
        if _shows_thinking(whole, dialect):
            return {**dialect, "thinks": True, "opened": True}
        return {**dialect, "rambles": isinstance(whole, CallError) or whole.finish == "length"}

    def _echoes_tags(self, dialect: Dialect) -> bool:
        """A model that wrote an empty thought itself may think on a harder question."""
        # No model opens and closes a thought in one token.
        reply = self.ask(self._call(dialect, QUESTION, 1))
        return isinstance(reply, Completion) and without_empty_thought(reply) != reply

    def _at_length(self, dialect: Dialect) -> Completion | CallError:
        context = asking(QUESTION, self.chat)
        budget = self.limits.fitted(LONG_BUDGET, context)
        while isinstance(reply := self.ask(self._call(dialect, QUESTION, budget)), CallError):
            if (lower := self.limits.lowered(budget, context, reply)) is None:
                break
            budget = lower
        return reply

    def _to_drop(self, call: Call, error: CallError, switch: Fields) -> list[str]:
        # The extensions stand or fall together, and an error may not name them.
        extensions = [name for name in call.fields if name in self.api.neutral]
        if error.status not in (400, 422):
            return extensions if error.transient else []
        if extensions:
            return extensions
        named = [name for name in call.fields if name not in switch and error.names(name)]
        # Another complaint about the budget is about its size, and not its name.
        if "max_tokens" in named and not any(
            map(error.names, ("max_completion_tokens", "unsupported"))
        ):
            return []
        named = [name for name in named if name != "max_completion_tokens"]
        if named or any(map(error.names, switch)):
            return named[:1]
        return [name for name in call.fields if name in DISPENSABLE]


def _shows_thinking(reply: Completion | CallError, dialect: Dialect) -> bool:
    """A budget that ends with nothing written went on thinking."""
    if isinstance(reply, CallError):
        return reply.ran_out
    reply = without_empty_thought(reply) if dialect["echoes_tags"] else reply
    return has_thought(reply) or (reply.finish == "length" and not reply.text)


def asking(text: str, chat: bool) -> Context:
    return (Message("user", text),) if chat else text


def unreachable(line: Line, error: CallError) -> BackendError:
    return BackendError(
        f"{line.address.url} does not answer: {str(error).rstrip('.')}. Nothing was scored. "
        "Check --base-url and the server, and repeat the command."
    )
