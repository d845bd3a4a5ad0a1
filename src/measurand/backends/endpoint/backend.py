"""An HTTP service as a back end. Opening one sends no request.

A service with sessions is taken through a whole conversation when its first turn is asked for. So
no session waits or is shared, and a retry may begin again although the replies then differ.
"""

import asyncio
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

from measurand.answers.thinking import USUAL, Marks, marks_with, split_thought
from measurand.backends.endpoint.dialogue import GREETING, Dialogue, ScriptedTurn, Step, Transcripts
from measurand.backends.endpoint.file import read_endpoint
from measurand.backends.endpoint.lacks import lack_of, refuse_settings
from measurand.backends.endpoint.line import EndpointLine
from measurand.backends.endpoint.service import find_service
from measurand.backends.endpoint.template import variables
from measurand.backends.protocol import Backend, Batch, Failure, Generate, Generated, Lack, Request
from measurand.backends.served.line import FIRST_WAIT, LONGEST_WAIT, Post
from measurand.backends.served.wire import CallError
from measurand.backends.spending import Allowance, CapReachedError
from measurand.backends.stops import cut_at_stop
from measurand.core.errors import BackendError, UsageError, require_extra
from measurand.core.hashes import context_as_pairs, digest
from measurand.core.phrases import listed
from measurand.core.records import TOKEN_COUNTS, Message
from measurand.core.settings import Settings

# Raise this when a correction changes what the same request is answered with.
REPLY_VERSION = 1
DIVERGED = (
    "the earlier turns were sent again in a new session, and the service answered them otherwise "
    "than in the cache. Use --no-cache, or a new --model-version"
)


class EndpointBackend(Backend):
    """`is_trusted` says that the user named the file, and no manifest or other file did."""

    has_chat_template = True
    metered = True
    keeps_budget = False

    def __init__(
        self, path: Path, settings: Settings, allowance: Allowance, *, is_trusted: bool
    ) -> None:
        self.file = file = read_endpoint(path)
        refuse_settings(settings, file, path)
        if not is_trusted and (names := sorted(variables(file.model_dump()))):
            raise UsageError(
                f"{path} sends {listed(names)} from your environment to its URL, and a stored name "
                "never causes that. If you trust it, give it yourself, with -m or --judge."
            )
        require_extra("api", "httpx2", "aiohttp")
        self.service = find_service(path, file, will_send=allowance.most != 0)
        self.name, self.version = file.name or path.name, settings.model_version
        self.fingerprint = digest(REPLY_VERSION, self.service.identity(), self.version)
        if settings.think_tags:
            self.fingerprint = digest(self.fingerprint, settings.think_tags)
        self.cacheable = settings.cache
        self.gives_finish_reason = bool(file.reply.finish_reason)
        self.line = EndpointLine(
            address=self.service,
            extra_body={},
            concurrency=settings.concurrency,
            retries=settings.retries,
            timeout=settings.timeout,
            allowance=allowance,
            name=self.name,
        )
        self.account = self.line.account
        self._marks = marks_with(settings.think_tags) if settings.think_tags else USUAL
        # The runner notes what this command has asked, and whether another's replies were used.
        self.asked_keys, self.has_earlier_replies = set[bytes](), False
        self._transcripts = Transcripts(on_disk=settings.cache)
        self._seconds, self._has_withheld_tools = 0.0, False

    def lacks(self, request: Request) -> Lack | None:
        return lack_of(request, self.file)

    def why_no_tools(self) -> str:
        return " (its file has no reply.tool_calls)"

    def fingerprint_for(self, request: Request) -> str:
        return self._key(request) if isinstance(request, ScriptedTurn) else self.fingerprint

    def _key(self, request: ScriptedTurn) -> str:
        """Of the whole conversation, so that no turn is taken from another's session."""
        script, sampling = request.script, request.sampling and astuple(request.sampling)
        words = script.name, context_as_pairs(script.opening), script.later
        return digest(self.fingerprint, words, sampling, request.max_tokens)

    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        self.refuse_what_it_lacks(requests)
        asked = {index: x for index, x in enumerate(requests) if isinstance(x, Generate)}
        self._has_withheld_tools |= self.file.runs_own_tools and any(
            request.tools for request in asked.values()
        )
        keys = {index: self._key(x) for index, x in asked.items() if isinstance(x, ScriptedTurn)}
        later = {index: key for index, key in keys.items() if _said_since_opening(asked[index])}
        held = self._transcripts.get(list(later.values()))
        if ready := [index for index, key in later.items() if key in held]:
            yield [
                (index, _reply_to(asked.pop(index), held[keys[index]], self._marks))
                for index in ready
            ]
        if not asked:
            return
        started = time.perf_counter()
        try:
            for outcomes in self._outcomes(asked):
                batch: Batch = []
                whole = {}
                for index, outcome in outcomes:
                    if isinstance(outcome, Failure):
                        batch.append((index, outcome))
                        continue
                    batch.append((index, reply := _reply_to(asked[index], outcome, self._marks)))
                    if index in keys and isinstance(reply, Generated):
                        whole[keys[index]] = outcome
                self._transcripts.put(whole)
                yield batch
        finally:
            self._seconds += time.perf_counter() - started

    def _outcomes(
        self, asked: Mapping[int, Generate]
    ) -> Generator[list[tuple[int, list[Generated] | Failure]], None, None]:
        checking = asyncio.Lock()

        async def job(index: int, post: Post) -> tuple[int, list[Generated] | Failure]:
            try:
                return index, await self._converse(asked[index], post)
            except CallError as error:
                async with checking:
                    await self._check_file(post)
                return index, Failure(str(error))

        try:
            jobs = (partial(job, index) for index in asked)
            yield from self.line.run(jobs, Step(GREETING.context, {}))
        except BackendError as error:
            if self._has_answered or isinstance(error, CapReachedError):
                raise
            raise self._never_answered(str(error).rpartition("stopped answering: ")[2]) from None

    async def _converse(self, request: Generate, post: Post) -> list[Generated]:
        dialogue, fields = Dialogue(self.file, request), {"max_tokens": request.max_tokens}
        while len(dialogue.replies) < dialogue.turns:
            if dialogue.restarts and dialogue.is_under_way:
                # Or a rate limit would stop each new session at the same turn.
                wait = FIRST_WAIT * 2 ** min(dialogue.restarts - 1, 10)
                await asyncio.sleep(min(wait, LONGEST_WAIT))
            await post(Step(tuple(dialogue.messages()), fields, dialogue=dialogue))
        return dialogue.replies

    @property
    def _has_answered(self) -> bool:
        return bool(self.line.found["replies"] or self.has_earlier_replies)

    async def _check_file(self, post: Post) -> None:
        """Stop at once if not even a greeting gets a reply that can be read."""
        if not self._has_answered:
            try:
                await self._converse(GREETING, post)
            except CallError as error:
                raise self._never_answered(str(error)) from None

    def _never_answered(self, cause: str) -> UsageError:
        return UsageError(
            f"{self.service.url} gave no usable reply: {cause.rstrip('.')}. Check that the service "
            f"is running, and that {self.service.path} describes it."
        )

    def staleness(self) -> str:
        """What to say of replies from the cache, unless a version vouches for them."""
        if self.version or not self.has_earlier_replies:
            return ""
        return (
            f"Replies of {self.name} came from the cache, which cannot see the service change. If "
            "it has changed, this is the old one's score. Use --no-cache, or give each deployment "
            "its own --model-version."
        )

    def cautions(self) -> Mapping[str, str]:
        file, path, found = self.file, self.service.path, self.line.found
        cautions = {"cached-replies": self.staleness()}
        paths = file.reply.model_dump(exclude={"text", "error"}, exclude_none=True)
        empty = [f"reply.{key} ({where})" for key, where in paths.items() if not found[key]]
        if empty and found["replies"] and not self.has_earlier_replies:
            cautions["path-not-found"] = (
                f"No reply had anything at {listed(empty)}. If the service gives that elsewhere, "
                f"whatever depends on it is wrong: correct {path}."
            )
        if file.stream and not (file.stream.end or file.stream.end_when):
            cautions["no-end-of-stream"] = (
                f"{path} names no end of the stream, so a reply that the service broke off may "
                "have been graded as whole. Give stream.end or stream.end_when."
            )
        if self._has_withheld_tools:
            cautions["own-tools"] = (
                f"{self.name} runs its own tools. The items' tools were not sent to it, and serve "
                "only to check its calls, so varying them shows nothing. To offer them, put "
                "{{tools}} in the body."
            )
        return {code: said for code, said in cautions.items() if said}

    def describe(self) -> Mapping[str, Any]:
        return {
            "endpoint": str(self.service.path),
            "endpoint_hash": self.service.identity(),
            "base_url": self.service.url,
            "version": self.version,
            "thinking": None,
        }

    def activity(self) -> Mapping[str, Any]:
        return {
            "requests_sent": self.line.sent,
            "retries": dict(self.line.errors),
            **{name: getattr(self.line.usage, name) for name in TOKEN_COUNTS},
            "seconds": {"asking": round(self._seconds, 3)},
        }


def _said_since_opening(request: Generate) -> list[Message]:
    """The replies and the user's turns. A service's own calls are no part of what was said."""
    if not isinstance(request, ScriptedTurn) or isinstance(request.context, str):
        return []
    return [x for x in request.context[len(request.script.opening) :] if x.role != "tool"]


def _reply_to(request: Generate, replies: Sequence[Generated], marks: Marks) -> Generated | Failure:
    """The reply of the request's turn, if all before it is as the request has it."""
    said = _said_since_opening(request)
    replies = [cut_at_stop(reply, request.stop, marks) for reply in replies]
    if isinstance(request, ScriptedTurn) and not isinstance(request.context, str):
        turns = tuple(message.content for message in said[1::2])
        if request.context[-1].role != "user" or turns != request.script.later[: len(turns)]:
            return Failure("the service awaits a tool's result, which a session has no place for")
    for message, reply in zip(said[::2], replies, strict=False):
        answer = split_thought(reply.text, marks).answer or ""
        if message.content.strip() not in (reply.text.strip(), answer.strip()):
            return Failure(DIVERGED)
    return replies[len(said) // 2]
