"""Where a served model is, and which key, headers and query may be sent there."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import urlsplit

from measurand.backends.served.anthropic import Anthropic
from measurand.backends.served.openai import OpenAI
from measurand.backends.served.responses import Responses
from measurand.backends.served.wire import Api
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.secrets import (
    MASK,
    is_credential,
    is_header_value,
    masked_path,
    masked_url,
    path_secrets,
    secret_parameters,
)

APIS: dict[str, Api] = {api.prefix: api for api in (OpenAI(), Responses(), Anthropic())}
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def prefix_of(model: object) -> str:
    """That of a name such as openai:NAME. A path or an object has none."""
    if not isinstance(model, str) or ":" not in model:
        return ""
    return model.partition(":")[0].casefold()


def api_of(model: object) -> Api | None:
    """The interface that a model's name asks for."""
    return APIS.get(prefix_of(model))


class Destination(Protocol):
    """Wherever a line leads."""

    @property
    def url(self) -> str:
        """Safe to show."""

    def key_advice(self) -> str:
        """What to check when the server denies access."""


@dataclass(frozen=True)
class Address:
    """`target` is the URL up to its query. It, `query` and `headers` are as the user wrote them."""

    api: Api
    model: str
    target: str = field(repr=False)
    named_variable: str | None
    query: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @property
    def url(self) -> str:
        """With no query, and safe to show."""
        return masked_path(self.target)

    @property
    def stored_url(self) -> str:
        """With the query, whose secret values are masked."""
        return masked_url(f"{self.url}?{self.query}") if self.query else self.url

    @property
    def is_vendor(self) -> bool:
        return self.url == self.api.vendor_url

    @property
    def variable(self) -> str | None:
        """The vendor's own variable serves only for the vendor's own URL."""
        usual = f"{self.api.package.upper()}_API_KEY"
        return self.named_variable or (usual if self.is_vendor else None)

    def key(self) -> str | None:
        if self.variable is None:
            return None
        key = os.environ.get(self.variable, "").strip()
        # Someone may have given the key itself in place of a name, so that is not repeated.
        named = "The variable that --api-key-env names" if self.named_variable else self.variable
        if not key:
            other = "" if self.named_variable else ", or name your own server with --base-url"
            raise UsageError(f"{named} is not set. Put the key for {self.url} in it{other}.")
        if not (key.isascii() and key.isprintable()) or " " in key:
            raise UsageError(f"{named} holds a space or a character that no key has.")
        return key

    def key_advice(self) -> str:
        if self.variable:
            return f"Check the key in {self.variable}."
        if names := [name for name, _ in (*self.headers, *self._parameters()) if name]:
            return f"Check the value of {' and '.join(names)}, or name a key with --api-key-env."
        return (
            "No key was sent: put it in an environment variable, and name that with --api-key-env."
        )

    def sent_headers(self) -> dict[str, str]:
        return {name: _expanded(name, value) for name, value in self.headers}

    def secrets(self) -> list[str]:
        """Every value that a server could quote back, other than the key."""
        variables = [x for _, value in self.headers for x in _VARIABLE.findall(value)]
        return [
            *self.sent_headers().values(),
            *(os.environ[variable].strip() for variable in variables),
            *(value for _, value in self._parameters()),
            *path_secrets(self.target),
        ]

    def routing(self) -> str | None:
        """A hash of the headers and the query that may choose the model. None if none can."""
        values = [
            *((x, _expanded(x, value)) for x, value in self.headers if not is_credential(x)),
            *((f"?{x}", value) for x, value in self._parameters() if not is_credential(x)),
        ]
        public = [x for x in self.stored_url.partition("?")[2].split("&") if x and MASK not in x]
        return digest(sorted(values), sorted(public)) if values or public else None

    def require_values(self) -> None:
        """A URL or a setting that was read from a file has masks, which are not for sending."""
        parameters = [name or "its query" for name, value in self._parameters() if value == MASK]
        if parameters := parameters + ["its path"] * (MASK in self.target):
            raise UsageError(
                f"{self.stored_url} is stored without the value of {' and '.join(parameters)}. "
                "Give the whole URL as --base-url."
            )
        if headers := [name for name, value in self.headers if value == MASK]:
            raise UsageError(f"Give the value of {' and '.join(headers)} again with --http-header.")

    def _parameters(self) -> list[tuple[str, str]]:
        return secret_parameters(f"?{self.query}")

    def private_headers(self) -> list[str]:
        """What the client adds from the environment for the vendor's sake, which may be secret."""
        if self.is_vendor:
            return []
        lines = os.environ.get(f"{self.api.package.upper()}_CUSTOM_HEADERS", "").split("\n")
        custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
        return [*self.api.account_headers, *custom]


def _expanded(header: str, value: str) -> str:
    """Someone may have given the secret itself in place of a name, so that is not repeated."""

    def from_environment(match: re.Match[str]) -> str:
        text = os.environ.get(match[1], "").strip()
        if not (text and is_header_value(text)):
            fault = "holds a line break, or another character that no header has"
            raise UsageError(
                f"The variable that the header {header} names {fault if text else 'is not set'}."
            )
        return text

    return _VARIABLE.sub(from_environment, value)


def find_address(
    model: str,
    base_url: str | None,
    key_variable: str | None,
    headers: Mapping[str, str] | None = None,
) -> Address:
    api, name = api_of(model), model.partition(":")[2].strip()
    assert api is not None
    if not name:
        raise UsageError(f"Name the model after the colon, as in -m {api.prefix}:NAME.")
    variable = f"{api.package.upper()}_BASE_URL"
    url = (base_url or os.environ.get(variable) or api.vendor_url).strip()
    check_url(
        url,
        "--base-url" if base_url else variable,
        example="http://localhost:8000/v1",
        key_advice="name that with --api-key-env or in --http-header",
    )
    url, _, query = url.partition("?")
    url = url.rstrip("/")
    if isinstance(api, Anthropic):
        # Its client adds this itself, and people copy it from the other interface.
        url = url.removesuffix("/v1")
    return Address(api, name, url, key_variable, query, tuple((headers or {}).items()))


def check_url(url: str, source: str, *, example: str, key_advice: str) -> None:
    """The URL is not repeated in the message, since it may hold a password."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise UsageError(f"{source} must be a URL, such as {example}.")
    if "@" in parts.netloc or "#" in url:
        raise UsageError(
            f"{source} is stored with the run, so it may hold no password or #. Put the key in "
            f"an environment variable, and {key_advice}."
        )
    if not parts.query.isascii():
        raise UsageError(f"The query of {source} must be percent-encoded.")
