"""A function from messages to text as a back end."""

import inspect
import logging
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from measurand.answers.thinking import USUAL, marks_with
from measurand.backends.chat_only import beyond_chat
from measurand.backends.function.calls import BoundCall, Raised, Timed, call_all, timed
from measurand.backends.function.names import identity_of, name_of
from measurand.backends.function.reply import as_generated, storable
from measurand.backends.protocol import (
    NO_TOOLS,
    Backend,
    Batch,
    Failure,
    Generate,
    Generated,
    Lack,
    Request,
)
from measurand.backends.spending import Account, Allowance, Hold
from measurand.backends.stops import cut_at_stop
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import TOKEN_COUNTS, Usage, as_dicts
from measurand.core.settings import Settings
from measurand.core.tools import Offer

# Raise this when a correction changes what the same request is answered with.
REPLY_VERSION = 1

log = logging.getLogger(__name__)


class FunctionBackend(Backend):
    """`name` is the one that the function was imported by, if it was."""

    account: Account
    has_chat_template = True
    metered = True
    keeps_budget = False
    gives_finish_reason = False

    def __init__(
        self,
        function: Callable[..., object],
        settings: Settings,
        allowance: Allowance,
        name: str | None = None,
    ) -> None:
        self.function, self.settings = function, settings
        self.name = name or name_of(function)
        self.account = allowance.account(self.name)
        self._tools = _tools_parameter(function)
        _check_parameters(function, self.name, self._keywords(()))
        self.cacheable = bool(settings.model_version)
        version = settings.model_version or uuid4().hex
        self.fingerprint = digest(REPLY_VERSION, self.name, identity_of(function), version)
        if settings.think_tags:
            self.fingerprint = digest(self.fingerprint, settings.think_tags)
        self._marks = marks_with(settings.think_tags) if settings.think_tags else USUAL
        self._usage, self._seconds = Usage(), 0.0
        self._has_warned = False

    def lacks(self, request: Request) -> Lack | None:
        if lack := beyond_chat(request):
            return lack
        assert isinstance(request, Generate)
        if request.sampling and request.sampling.temperature:
            return Lack("choice of temperature", "--temperature")
        return NO_TOOLS if request.tools and self._tools is None else None

    def why_no_tools(self) -> str:
        return " (it has no parameter called tools)"

    def _keywords(self, offers: Sequence[Offer]) -> dict[str, object]:
        """With no tools to offer, the parameter keeps any default of its own."""
        if self._tools is None or not (offers or self._tools.default is self._tools.empty):
            return {}
        return {"tools": [offer.as_openai() for offer in offers]}

    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        self.refuse_what_it_lacks(requests)
        waiting = deque((i, x) for i, x in enumerate(requests) if isinstance(x, Generate))
        started = time.perf_counter()
        try:
            while waiting:
                yield from self._answer_while_allowed(waiting)
        finally:
            self._seconds += time.perf_counter() - started

    def _answer_while_allowed(self, waiting: deque[tuple[int, Generate]]) -> Iterator[Batch]:
        """Until a cap has no room for another call beside those in flight, and they have ended."""
        begun: list[tuple[int, Generate, Hold]] = []

        def calls() -> Iterator[BoundCall]:
            while waiting and (hold := self.account.reserve(waiting[0][1], None)):
                index, request = waiting.popleft()
                begun.append((index, request, hold))
                assert not isinstance(request.context, str)
                messages, keywords = as_dicts(request.context), self._keywords(request.tools)
                yield partial(timed, partial(self.function, messages, **keywords))

        limits = self.settings
        outcomes = call_all(calls(), concurrency=limits.concurrency, timeout=limits.timeout)
        try:
            with closing(outcomes):
                for number, outcome in outcomes:
                    index, request, hold = begun[number]
                    reply = self._reply(outcome, request)
                    if isinstance(reply, Generated):
                        self.account.settle(hold, reply.usage or Usage())
                    else:
                        self.account.release(hold, may_be_billed=True)
                    yield [(index, reply)]
        finally:
            for hold in list(self.account.in_flight):
                self.account.release(hold, may_be_billed=True)

    def _reply(self, outcome: object, request: Generate) -> Generated | Failure:
        if isinstance(outcome, Raised):
            return self._failure(outcome.error)
        assert isinstance(outcome, Timed)
        try:
            reply = replace(as_generated(outcome.value), seconds=outcome.seconds)
        except Exception as error:  # Reading the user's object runs the user's code too.
            return Failure(storable(f"{self.name} returned {error}"))
        self._usage += reply.usage or Usage()
        return cut_at_stop(reply, request.stop, self._marks)

    def _failure(self, error: BaseException) -> Failure:
        message = storable("".join(traceback.format_exception_only(error)).strip())
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename != inspect.getfile(call_all)]
        if theirs and not self._has_warned:
            place = f"{theirs[0].filename}, line {theirs[0].lineno}"
            log.warning("A call of %s failed at %s: %s", self.name, place, message)
            self._has_warned = True
        return Failure(message)

    def describe(self) -> Mapping[str, Any]:
        return {"in_memory": True, "version": self.settings.model_version}

    def activity(self) -> Mapping[str, Any]:
        return {
            "requests_sent": self.account.sent,
            "retries": {},
            **{name: getattr(self._usage, name) for name in TOKEN_COUNTS},
            "seconds": {"asking": round(self._seconds, 3)},
        }


def _tools_parameter(function: Callable[..., object]) -> inspect.Parameter | None:
    """It must be named: a function that takes any keyword may drop this one unread."""
    try:
        own = inspect.signature(function, follow_wrapped=False).parameters
    except ValueError:  # Functions written in C may have no signature.
        return None
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values())
    parameters = inspect.signature(function).parameters if passes_on and "tools" not in own else own
    tools = parameters.get("tools")
    by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return tools if tools is not None and tools.kind in by_name else None


def _check_parameters(
    function: Callable[..., object], name: str, keywords: Mapping[str, object]
) -> None:
    try:
        # A decorator may supply parameters of the function that it wraps.
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Functions written in C may have none.
        return
    try:
        signature.bind([], **keywords)
    except TypeError as error:
        raise UsageError(
            f"{name}{signature} cannot be called with one argument, the list of messages: {error}. "
            "Give its other parameters defaults, or use functools.partial."
        ) from None
