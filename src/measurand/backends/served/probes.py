"""Find out what a server really does, since it may accept a field and ignore it.

Each probe runs when first needed, and judges by the reply. Its outcome is cached like a reply.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar, cast

from measurand.answers.thinking import without_thinking
from measurand.backends.protocol import Sampling
from measurand.backends.served.line import Line
from measurand.backends.served.wire import (
    JSON_SCHEMA,
    Call,
    CallError,
    Completion,
    Fields,
    unwrapped,
)
from measurand.core.errors import BackendError, UsageError
from measurand.core.records import Context, Message
from measurand.core.storage import cache_database

T = TypeVar("T")
SCHEMA = """
CREATE TABLE IF NOT EXISTS probes (server TEXT, name TEXT, outcome TEXT, PRIMARY KEY (server, name))
"""
QUESTION = "Count from one to five in words."
# Three tokens in any usual vocabulary.
PREFILL = "one two three"
# No model writes one of these unless it is made to.
ODD_WORDS = ("zq", "xv")
BUDGET = 32
# Fields that a run can do without, to drop when an error names none.
DISPENSABLE = ("seed", "stop", "stop_sequences", "frequency_penalty", "presence_penalty")


class Dialect(TypedDict):
    """How to call one endpoint. `error` says why it cannot be used, if it cannot."""

    error: str | None
    refused: list[str]
    thinking_off: Fields
    thinks: bool
    prompt_tokens: int | None
    begins_with_space: bool


class Prefill(TypedDict):
    fields: Fields
    echoed: bool


class PromptScores(TypedDict):
    fields: Fields
    start_token: bool


class Probes:
    """`server` is the key under which outcomes are cached, or None for no cache."""

    def __init__(self, line: Line, server: str | None, max_tokens: int | None) -> None:
        self.line, self.api, self.server = line, line.address.api, server
        self.outcomes: dict[str, Any] = {}
        self._stored: dict[str, Any] = {}
        self._doubted: set[str] = set()
        self._doubts = 0
        # A thinking budget among the user's fields has to fit in a probe's too.
        self._budget = max(BUDGET, max_tokens or 0) if line.extra_body else BUDGET
        if server:
            with cache_database("probes", version=1, schema=SCHEMA) as database:
                rows = database.execute(
                    "SELECT name, outcome FROM probes WHERE server = ?", [server]
                )
                self._stored = {name: json.loads(outcome) for name, outcome in rows}

    def call(
        self,
        context: Context,
        max_tokens: int,
        more: Fields | None = None,
        *,
        sampling: Sampling | None = None,
        stop: Sequence[str] = (),
        dialect: Dialect | None = None,
    ) -> Call:
        """A call with every setting that the endpoint takes."""
        dialect = dialect or self.dialect(chat=not isinstance(context, str))
        budget = "max_completion_tokens" if "max_tokens" in dialect["refused"] else "max_tokens"
        fields = {**self.api.settings(sampling, stop), **self.api.neutral}
        fields = {name: value for name, value in fields.items() if name not in dialect["refused"]}
        return Call(
            context, {budget: max_tokens, **fields, **dialect["thinking_off"], **(more or {})}
        )

    def simplest(self, *, chat: bool) -> Call:
        return self.call(_asking(QUESTION, chat), self._budget)

    def dialect(self, *, chat: bool) -> Dialect:
        return self._known("dialect", chat, lambda: self._find_dialect(chat))

    def dialects(self) -> list[Dialect]:
        """Those of the endpoints that are known to work."""
        dialects = (self.outcomes.get(f"{endpoint}_dialect") for endpoint in ("chat", "plain"))
        return [dialect for dialect in dialects if dialect and not dialect["error"]]

    def is_templated(self) -> bool:
        """Whether plain text is put in the chat template all the same, as Ollama does."""

        def find() -> bool:
            reply = self._try(self.call("1,", 1))
            count = reply and reply.usage.prompt_tokens
            # A count that does not follow the prompt's length says nothing.
            return bool(count and count > 5 and count != self.dialect(chat=False)["prompt_tokens"])

        return self._known("templated", False, find)

    def top_tokens(self, *, chat: bool) -> Fields | None:
        def find() -> Fields | None:
            for fields in self.api.top_tokens(chat=chat):
                # Some servers refuse a smaller budget.
                if reply := self._try(self.call(_asking(QUESTION, chat), 16, fields)):
                    return fields if reply.top else None
            return None

        return self._known("top_tokens", chat, find)

    def prompt_scores(self, *, chat: bool) -> PromptScores | None:
        def find() -> PromptScores | None:
            context = _prefilled() if chat else PREFILL
            for fields in self.api.prompt_scores(chat=chat):
                reply = self._try(self.call(context, 1, fields))
                tokens = reply.prompt if reply else ()
                if "".join(t.text for t in tokens).endswith(PREFILL) and len(tokens) > 1:
                    scored = "".join(t.text for t in tokens if t.logprob is not None)
                    if scored.endswith("three"):
                        return {"fields": fields, "start_token": scored.endswith(PREFILL)}
            return None

        return self._known("prompt_scores", chat, find)

    def prefill(self) -> Prefill | None:
        def find() -> Prefill | None:
            for fields in self.api.prefills:
                if reply := self._try(self.call(_prefilled(), 1, fields)):
                    # A strong model counts on in a new turn too. But closing the turn adds tokens
                    # to the prompt, and a new turn begins with no space.
                    usual, echoed = self.dialect(chat=True), reply.text.startswith(PREFILL)
                    bare, spaced = usual["prompt_tokens"] or 0, reply.text.startswith(" ")
                    # A count with no room for a template would not show a turn's end either.
                    counted = bare > 10 and reply.usage.prompt_tokens == bare + 3
                    continued = counted or echoed or (spaced and not usual["begins_with_space"])
                    return {"fields": fields, "echoed": echoed} if continued else None
            return None

        return self._known("prefill", True, find)

    def constraint(self, *, chat: bool) -> str | None:
        def find() -> str | None:
            for name, fields in self.api.constraints.items():
                if chat or name != JSON_SCHEMA:
                    reply = self._try(self.call(_asking(QUESTION, chat), BUDGET, fields(ODD_WORDS)))
                    text = reply.text if reply else ""
                    if (unwrapped(text) if name == JSON_SCHEMA else text) in ODD_WORDS:
                        return name
            return None

        return self._known("constraint", chat, find)

    def _known(self, name: str, chat: bool, find: Callable[[], T]) -> T:
        name = f"{'chat' if chat else 'plain'}_{name}"
        if name not in self.outcomes:
            doubts = self._doubts
            self.outcomes[name] = self._stored[name] if name in self._stored else find()
            if self._doubts > doubts:
                self._doubted.add(name)
            self._store()
        return cast(T, self.outcomes[name])

    def _store(self) -> None:
        new = self.outcomes.keys() - self._stored.keys() - self._doubted
        # Nothing is kept of a server that has not yet answered: the name may be about to exist.
        if self.server and new and self.dialects():
            with cache_database("probes", version=1, schema=SCHEMA) as database, database:
                rows = [(self.server, name, json.dumps(self.outcomes[name])) for name in new]
                database.executemany("REPLACE INTO probes VALUES (?, ?, ?)", rows)
            self._stored |= {name: self.outcomes[name] for name in new}

    def _try(self, call: Call) -> Completion | None:
        """None if the server refuses the call."""
        reply = self._ask(call)
        if isinstance(reply, Completion):
            return reply
        # Some servers answer 500 to a field that they lack, but so does one that is down.
        simplest = self.simplest(chat=not isinstance(call.context, str))
        if reply.transient and isinstance(self._ask(simplest), CallError):
            raise _unreachable(self.line, reply)
        return None

    def _ask(self, call: Call) -> Completion | CallError:
        try:
            return self.line.ask(call)
        except CallError as error:
            if error.transient and error.status != 500:
                raise _unreachable(self.line, error) from None
            # These may pass, so what follows from them is not kept. A chat model's 404 to plain
            # text is the exception, since it is how vendors say no.
            if error.status in (403, 404) and not isinstance(call.context, str):
                self._doubts += 1
            return error

    def _find_dialect(self, chat: bool) -> Dialect:
        usual = self._negotiate(chat, {})
        chosen = any(name in self.line.extra_body for way in self.api.thinking_off for name in way)
        if usual["thinks"] and chat and not chosen:
            for way in self.api.thinking_off:
                dialect = self._negotiate(chat, way)
                if not (dialect["error"] or dialect["thinks"]):
                    return dialect
        return usual

    def _negotiate(self, chat: bool, thinking_off: Fields) -> Dialect:
        """Send every setting, and leave out those that the server refuses."""
        dialect = Dialect(
            error=None,
            refused=[],
            thinking_off=thinking_off,
            thinks=False,
            prompt_tokens=None,
            begins_with_space=False,
        )
        while True:
            call = self.call(_asking(QUESTION, chat), self._budget, stop=["END"], dialect=dialect)
            reply = self._ask(call)
            if isinstance(reply, Completion):
                return {
                    **dialect,
                    # A budget that ends with nothing written went on thinking.
                    "thinks": has_thinking(reply) or (reply.finish == "length" and not reply.text),
                    "prompt_tokens": reply.usage.prompt_tokens,
                    "begins_with_space": reply.text.startswith(" "),
                }
            if reply.status == 403 and chat:
                address = self.line.address
                raise UsageError(f"{address.url} denies access: {reply} {address.key_advice()}")
            if dropped := self._to_drop(call, reply, thinking_off):
                dialect["refused"] += dropped
            elif reply.transient and not thinking_off and (chat or not self.dialects()):
                raise _unreachable(self.line, reply)
            else:
                return {**dialect, "error": str(reply)}

    def _to_drop(self, call: Call, error: CallError, thinking_off: Fields) -> list[str]:
        # The extensions stand or fall together, and an error may not name them.
        extensions = [name for name in call.fields if name in self.api.neutral]
        if error.status not in (400, 422):
            return extensions if error.transient else []
        if extensions or any(map(error.names, thinking_off)):
            return extensions
        named = [name for name in call.fields if error.names(name)]
        # Another complaint about the budget is about its size, and not its name.
        if "max_tokens" in named and not any(
            map(error.names, ("max_completion_tokens", "unsupported"))
        ):
            return []
        named = [name for name in named if name != "max_completion_tokens"]
        return named[:1] or [name for name in call.fields if name in DISPENSABLE]


def has_thinking(reply: Completion) -> bool:
    inline = without_thinking(reply.text) != reply.text.strip()
    return bool(reply.reasoning or reply.usage.reasoning_tokens or inline)


def _asking(text: str, chat: bool) -> Context:
    return (Message("user", text),) if chat else text


def _prefilled() -> Context:
    return Message("user", QUESTION), Message("assistant", PREFILL)


def _unreachable(line: Line, error: CallError) -> BackendError:
    return BackendError(
        f"{line.address.url} does not answer: {str(error).rstrip('.')}. Nothing was scored. "
        "Check --base-url and the server, and repeat the command."
    )
