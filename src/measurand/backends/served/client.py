"""One attempt at a call through the vendor's official client, and what its errors mean."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib import import_module
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from measurand.backends.served.address import Address
from measurand.backends.served.wire import Call, Completion, Fields
from measurand.errors import BackendError, UsageError
from measurand.records import Usage

MOST_CHARACTERS = 300
# These come as 429 or 400, and waiting does not clear them.
_NO_CREDIT = re.compile(r"insufficient_quota|billing_(?:error|hard_limit)|credit balance")


class CallError(Exception):
    """One call got no completion. `status` is None where there was no HTTP error."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait

    @property
    def transient(self) -> bool:
        status = self.status
        return status is None or status in (408, 409, 429) or (status >= 500 and status != 501)


class Client:
    """Belongs to the event loop that it is made in. No message that it raises holds the key."""

    def __init__(self, address: Address, extra_body: Fields) -> None:
        self._address, self._extra, self._key = address, extra_body, address.key()
        self._sdk: Any = import_module(address.api.package)
        self._response = import_module("httpx2").Response
        self._client = getattr(self._sdk, address.api.client_class)(
            # With none, the client would look for the vendor's key.
            api_key=self._key or "none",
            base_url=address.url,
            # Its retries would hide requests from --max-requests, and it retries a spent quota.
            max_retries=0,
            timeout=self._sdk.Timeout(None, connect=10),
            # Faster than the default at high concurrency. A redirect could carry the key away.
            http_client=self._sdk.DefaultAioHttpClient(follow_redirects=False),
        )
        # Building its telemetry headers takes a tenth of the time that a call takes here.
        unwanted = [name for name in self._client.default_headers if name.startswith("X-Stainless")]
        headers = dict.fromkeys([*unwanted, *address.private_headers()], self._sdk.omit)
        headers = {name: omit for name, omit in headers.items() if name.lower() != "authorization"}
        self._client = self._client.with_options(
            default_headers=headers | {"Authorization": f"Bearer {self._key or 'none'}"}
        )

    async def close(self) -> None:
        await self._client.close()

    async def attempt(self, call: Call, timeout: float) -> Completion:
        address = self._address
        path, fields = address.api.request(call)
        body = {"model": address.model, **fields, **self._extra}
        content = to_json({name: value for name, value in body.items() if value is not None})
        try:
            # The client's timeout is per read, which a server that trickles would never meet.
            async with asyncio.timeout(timeout):
                response = await self._client.post(
                    f"{address.url}/{path}", content=content, cast_to=self._response
                )
            return address.api.parse(response.content)
        except self._sdk.APIStatusError as error:
            if getattr(error, "code", None) == "content_filter":
                return Completion("", "filtered", Usage())
            raise self._meaning(error) from None
        except TimeoutError:
            raise CallError(f"no reply came in {timeout:g} s (see --timeout)") from None
        except self._sdk.APIConnectionError as error:
            cause = self._quoted(str(error.__cause__ or "") or error)
            raise CallError(f"the connection failed: {cause}") from None
        except ValidationError:
            raise CallError(f"the reply was malformed: {self._quoted(response.text)}") from None
        except ValueError as error:
            raise CallError(f"the reply was unusable: {self._quoted(error)}") from None

    def _meaning(self, error: Any) -> Exception:
        status, url, said = error.status_code, self._address.url, error.body or error.message
        spent = status == 402 or _NO_CREDIT.search(str(said))
        while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
            said = inner
        if status == 401:
            # Its message is left out, because vendors quote a part of the key in it.
            return UsageError(f"{url} refused the key (HTTP 401). {self._address.key_advice()}")
        if spent:
            return BackendError(f"the quota at {url} is used up: {self._quoted(said)}")
        if error.response.is_redirect:
            return UsageError(f"{url} redirects (HTTP {status}). Give the final URL as --base-url.")
        wait = retry_after(error.response.headers)
        return CallError(f"HTTP {status}: {self._quoted(said)}", status, wait)

    def _quoted(self, said: object) -> str:
        text = str(said).replace(self._key, "[key]") if self._key else str(said)
        return " ".join(text.split())[:MOST_CHARACTERS]


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait. The clients read these headers too, but only for their own retries."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) / per_second)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
