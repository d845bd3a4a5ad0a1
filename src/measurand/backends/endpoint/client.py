"""One HTTP request of a dialogue, and what its errors mean. No message here holds a secret."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace

import httpx2
from pydantic_core import to_json

from measurand.backends.endpoint.dialogue import GREETING, Dialogue, Step
from measurand.backends.endpoint.replies import Parts, ReportedError, ShapeError, decoded, find
from measurand.backends.endpoint.service import HttpRequest, Service
from measurand.backends.protocol import Generated
from measurand.backends.served.client import retry_after
from measurand.backends.served.redaction import Redactor
from measurand.backends.served.wire import Call, CallError, Completion
from measurand.core.errors import BackendError, UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Usage
from measurand.core.secrets import is_header_value
from measurand.core.tools import ToolCall

MOST_BYTES = 16 * 2**20
MOST_CHARACTERS = 600
_HEADERS = {"content-type": "application/json", "user-agent": "measurand"}


class _FinalError(CallError):
    """Another try would not clear it, whatever its status."""

    @property
    def transient(self) -> bool:
        return False


class Client:
    def __init__(self, service: Service, retries: int, found: Counter[str]) -> None:
        self._service, self._file = service, service.file
        self._retries, self._found = retries, found
        self._redactor = Redactor(None, self._service.secrets())
        # A redirect could carry the headers away. Requests are built without the client, whose
        # one jar of cookies would join the sessions.
        self._http = httpx2.AsyncClient(
            follow_redirects=False, limits=httpx2.Limits(max_connections=None)
        )
        # It logs each request's URL, in a program that has turned logging on.
        logging.getLogger("httpx2").addFilter(self._redactor)

    async def close(self) -> None:
        logging.getLogger("httpx2").removeFilter(self._redactor)
        await self._http.aclose()

    async def attempt(self, call: Call, timeout: float) -> Completion:
        assert isinstance(call, Step)
        dialogue = call.dialogue or Dialogue(self._file, GREETING)
        try:
            usage = await self._step(dialogue, timeout)
        except CallError as error:
            turn, was_under_way = len(dialogue.replies) + 1, dialogue.is_under_way
            # The service may have taken the turn, so its session is not used again.
            dialogue.begin()
            dialogue.restarts += was_under_way
            place = f"at turn {turn} of {dialogue.turns}, " if dialogue.turns > 1 else ""
            # The line counts the tries of one request, and a new session starts with others.
            kind = _FinalError if dialogue.restarts > self._retries else type(error)
            raise kind(f"{place}{error}", error.status, error.wait) from None
        return Completion("", "end", usage or Usage())

    async def _step(self, dialogue: Dialogue, timeout: float) -> Usage | None:
        if dialogue.is_open:
            request = self._service.turn(dialogue.request, dialogue.messages(), dialogue.session)
        else:
            request = self._service.start(dialogue.session)
        try:
            # For the whole reply, since a service that trickles would meet no limit on one read.
            async with asyncio.timeout(timeout):
                return await self._exchange(request, dialogue)
        except TimeoutError:
            raise CallError(f"no whole reply came in {timeout:g} s (see --timeout)") from None
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            cause = self._quoted(str(error) or type(error).__name__)
            raise CallError(f"the connection failed: {cause}") from None

    async def _exchange(self, request: HttpRequest, dialogue: Dialogue) -> Usage | None:
        headers = _HEADERS | request.headers
        if cookies := [f"{name}={value}" for name, value in dialogue.cookies.items()]:
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
        built = httpx2.Request(
            request.method,
            request.url,
            headers=headers,
            content=to_json(request.body),
            extensions={"timeout": httpx2.Timeout(None, connect=10).as_dict()},
        )
        started, came = time.perf_counter(), list[str]()
        response = await self._http.send(built, stream=True)
        try:
            if not response.is_success:
                raise self._meaning(response, await _text(response))
            if not dialogue.is_open:
                came.append(await _text(response))
                path = self._file.session.path
                self._keep_session(dialogue, response, path and find(path, decoded(came[0])))
                dialogue.is_open = True
                return None
            parts = await self._read(response, came)
            reply = replace(self._redacted(parts.reply()), seconds=time.perf_counter() - started)
            self._keep_session(dialogue, response, parts.last("session"))
        except ShapeError as error:
            raise _FinalError(
                f"the reply has another shape: {self._service.path} looks for {error}, and this "
                f"came: {self._sample(came)}"
            ) from None
        except ReportedError as error:
            raise CallError(f"the reply says that it failed: {self._quoted(error)}") from None
        finally:
            await response.aclose()
        dialogue.replies.append(reply)
        self._found.update(["replies", *(key for key in parts.found if key != "retrieved")])
        self._found["retrieved"] += bool(reply.retrieved)
        return reply.usage

    async def _read(self, response: httpx2.Response, came: list[str]) -> Parts:
        parts, stream = Parts(self._file), self._file.stream
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if stream is None:
            came.append(await _text(response))
            if kind == "text/event-stream":
                raise ShapeError("one whole reply, since it has no section 'stream'")
            if kind == "text/html":
                raise ShapeError("JSON or plain text")
            parts.add(came[0])
            return parts
        if kind != "text/event-stream" and not self._file.reply.text:
            came.append(await _text(response))
            raise ShapeError("server-sent events (plain text needs no section 'stream')")
        async for text, event in (_events if kind == "text/event-stream" else _lines)(response):
            came.append(text)
            if parts.add(text, event):
                return parts
        if end := stream.end or stream.end_when:
            raise CallError(f"the stream ended before {end!r}. This came: {self._sample(came)}")
        return parts

    def _keep_session(self, dialogue: Dialogue, response: httpx2.Response, in_body: object) -> None:
        """A service may give a new id with each reply, or only with the first."""
        rules, given = self._file.session, in_body
        if rules.cookie:
            dialogue.cookies |= {x.name: x.value or "" for x in response.cookies.jar}
            given = dialogue.cookies.get(rules.cookie)
        elif rules.header:
            given = response.headers.get(rules.header)
        # An id of dots would name another path in a URL.
        if isinstance(given, str | int) and str(given).strip(". ") and is_header_value(str(given)):
            dialogue.session = str(given).strip()
        if dialogue.session is None or not all(map(is_header_value, dialogue.cookies.values())):
            where = "at" if rules.path else "in the header" if rules.header else "in the cookie"
            name = rules.path or rules.header or rules.cookie
            raise ShapeError(f"the session's id {where} {name!r}")

    def _meaning(self, response: httpx2.Response, text: str) -> Exception:
        status, service = response.status_code, self._service
        if status == 401:
            # Its message is left out, because it may quote a part of the key.
            return UsageError(f"{service.url} refused the key (HTTP 401). {service.key_advice()}")
        if status == 402:
            return BackendError(f"the quota at {service.url} is used up: {self._quoted(text)}")
        if 300 <= status < 400:
            return UsageError(
                f"{service.url} redirects (HTTP {status}), and no redirect is followed. Put the "
                f"final URL in {service.path}."
            )
        said = self._quoted(text.strip() or response.reason_phrase)
        return CallError(f"HTTP {status}: {said}", status, retry_after(response.headers))

    def _redacted(self, reply: Generated) -> Generated:
        """Once the deltas are joined, since a secret or an emoji may be split between them."""

        def clean(text: str) -> str:
            whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            return self._redactor.reply(whole.encode()).decode()

        calls = (ToolCall(*map(clean, (x.name, x.arguments, x.id))) for x in reply.tool_calls)
        return replace(
            reply,
            text=clean(reply.text),
            tool_calls=tuple(calls),
            retrieved=tuple(map(clean, reply.retrieved)),
        )

    def _sample(self, came: list[str]) -> str:
        shown = came if len(came) <= 3 else [*came[:2], "...", came[-1]]
        return " ".join(map(self._quoted, shown)).strip() or "nothing"

    def _quoted(self, said: object) -> str:
        text = " ".join(self._redactor.message(str(said)[: 100 * MOST_CHARACTERS]).split())
        return shortened("".join(filter(str.isprintable, text)), MOST_CHARACTERS)


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise _FinalError(f"the reply is larger than {MOST_BYTES // 2**20} MiB")


async def _chunks(response: httpx2.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        _check_size(size := size + len(chunk))
        yield chunk


async def _text(response: httpx2.Response) -> str:
    body = b"".join([chunk async for chunk in _chunks(response)])
    return body.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")


async def _lines(response: httpx2.Response) -> AsyncIterator[tuple[str, str]]:
    """Not the client's own lines, which also end at separators that a JSON string may hold."""
    rest = b""
    async for chunk in _chunks(response):
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(bytes.strip, lines):
            yield line.decode(errors="replace"), ""
    if rest.strip():
        yield rest.decode(errors="replace"), ""


async def _events(response: httpx2.Response) -> AsyncIterator[tuple[str, str]]:
    size = 0
    async for event in httpx2.EventSource(response, max_event_size=MOST_BYTES):
        _check_size(size := size + len(event.data) + len("data:"))
        yield event.data, event.event
