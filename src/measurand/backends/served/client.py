"""One attempt at a call through the vendor's official client, and what its errors mean."""

import asyncio
import logging
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib import import_module
from typing import Any

import aiohttp
import httpx2
from pydantic import ValidationError
from pydantic_core import to_json

from measurand.backends.served.address import Address
from measurand.backends.served.extra_body import with_extra_body
from measurand.backends.served.redaction import Redactor
from measurand.backends.served.wire import Call, CallError, Completion, Fields
from measurand.core.errors import BackendError, UsageError
from measurand.core.records import Usage
from measurand.core.secrets import body_secrets

MOST_CHARACTERS = 300
# Headers that describe one request, or only the client's build.
_PER_REQUEST = ("content-length", "idempotency-key", "traceparent", "x-stainless-")
# These come as 429 or 400, and waiting does not clear them.
_NO_CREDIT = re.compile(r"insufficient_quota|billing_(?:error|hard_limit)|credit balance")
# Azure's verdict on a prompt comes as 400, and is a refusal like any other.
_FILTERED = re.compile(r'"code": ?"content_filter"')


class Client:
    """Belongs to the event loop that it is made in. No message that it raises holds a secret."""

    def __init__(self, address: Address, extra_body: Fields) -> None:
        self._address, self._extra, self._key = address, extra_body, address.key()
        self._sdk: Any = import_module(address.api.package)
        # Faster than the default at high concurrency. A redirect could carry the key away.
        self._http: httpx2.AsyncClient = self._sdk.DefaultAioHttpClient(follow_redirects=False)
        self._headers, self._redactor = (
            address.sent_headers(),
            Redactor(self._key, [*address.secrets(), *body_secrets(dict(extra_body))]),
        )
        if address.headers or address.query:
            self._http.event_hooks["request"].append(self._add_headers_and_query)
        # These log each request, in a program that has turned logging on.
        names = "httpx2", f"{address.api.package}._base_client"
        self._logs = [logging.getLogger(name) for name in names]
        for log in self._logs:
            log.addFilter(self._redactor)
        url, self._model = address.api.target(address.target, address.model)
        private = [name for name in address.private_headers() if name.lower() != "authorization"]
        # With no key, the client would look for the vendor's.
        key = self._key or "none"
        self._client = getattr(self._sdk, address.api.client_class)(
            api_key=key,
            base_url=url,
            # Its retries would hide requests from --max-requests, and it retries a spent quota.
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=10),
            default_headers={
                **dict.fromkeys(private, self._sdk.omit),
                **({} if address.is_vendor else {"Authorization": f"Bearer {key}"}),
            },
            http_client=self._http,
        )
        self._built: dict[str, httpx2.Request] = {}

    async def close(self) -> None:
        for log in self._logs:
            log.removeFilter(self._redactor)
        await self._client.close()

    async def _add_headers_and_query(self, request: httpx2.Request) -> None:
        """Not left to the official client, which keeps one value of a repeated parameter."""
        if self._address.query:
            request.url = request.url.copy_with(query=self._address.query.encode())
        if not self._key:
            # A gateway would check the stand-in for a key, or pass it on in place of its own.
            for name in ("authorization", "x-api-key"):
                request.headers.pop(name, None)
        request.headers.update(self._headers)

    async def attempt(self, call: Call, timeout: float) -> Completion:
        path, fields = self._address.api.request(call)
        content = to_json(with_extra_body({"model": self._model, **fields}, self._extra))
        try:
            # The client's timeout is per read, which a server that trickles would never meet.
            async with asyncio.timeout(timeout):
                response = await self._post(path, content)
        except TimeoutError:
            raise CallError(f"no reply came in {timeout:g} s (see --timeout)") from None
        except (self._sdk.APIConnectionError, httpx2.RequestError, aiohttp.ClientError) as error:
            cause = self._quoted(str(error.__cause__ or "") or error)
            raise CallError(f"the connection failed: {cause}") from None
        if response.status_code == 400 and _FILTERED.search(response.text):
            return Completion("", "filtered", Usage())
        if not response.is_success:
            raise self._meaning(response)
        try:
            return self._address.api.completion(self._redactor.reply(response.content), fields)
        except ValidationError:
            raise CallError(f"the reply was malformed: {self._quoted(response.text)}") from None
        except ValueError as error:
            raise CallError(f"the reply was unusable: {self._quoted(error)}") from None

    async def _post(self, path: str, content: bytes) -> httpx2.Response:
        """The client builds a path's first request, and the rest take its URL and headers.

        Building each one anew would cost a third of the throughput at high concurrency.
        """
        if first := self._built.get(path):
            request = httpx2.Request(
                "POST",
                first.url,
                headers=first.headers,
                content=content,
                extensions=first.extensions,
            )
            return await self._http.send(request)
        try:
            response: httpx2.Response = await self._client.post(
                path, content=content, cast_to=httpx2.Response
            )
        except self._sdk.APIStatusError as error:
            response = error.response
        first = self._built[path] = response.request
        for name in [name for name in first.headers if name.startswith(_PER_REQUEST)]:
            del first.headers[name]
        return response

    def _meaning(self, response: httpx2.Response) -> Exception:
        status, url, said = response.status_code, self._address.url, self._quoted(_said(response))
        if status == 401:
            # Its message is left out, because vendors quote a part of the key in it.
            return UsageError(f"{url} refused the key (HTTP 401). {self._address.key_advice()}")
        if status == 402 or _NO_CREDIT.search(response.text):
            return BackendError(f"the quota at {url} is used up: {said}")
        if response.is_redirect:
            return UsageError(f"{url} redirects (HTTP {status}). Give the final URL as --base-url.")
        # OpenAI says 429 to a request that exceeds a whole minute's tokens, and so never fits.
        meant = 413 if said.startswith("Request too large") else status
        return CallError(
            f"HTTP {status}: {said}", meant, retry_after(response.headers), response.text
        )

    def _quoted(self, said: object) -> str:
        return " ".join(self._redactor.message(str(said)).split())[:MOST_CHARACTERS]


def _said(response: httpx2.Response) -> object:
    """An error's message, which each server nests in its own way."""
    try:
        said = response.json()
    except ValueError:
        # A gateway's error page says it all in its title.
        title = re.search(r"<title>([^<]+)</title>", response.text, re.IGNORECASE)
        return title[1] if title else response.text
    while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
        # A gateway keeps its upstream's words here.
        said = f"{inner} {said['metadata']}" if said.get("metadata") else inner
    return said


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait. The clients read these headers too, but only for their own retries."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) / per_second)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
