"""Where a served model is, and which key may be sent there."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from measurand.backends.served.anthropic import Anthropic
from measurand.backends.served.openai import OpenAI
from measurand.backends.served.wire import Api
from measurand.core.errors import UsageError

APIS: dict[str, Api] = {api.package: api for api in (OpenAI(), Anthropic())}


def prefix_of(model: object) -> str:
    """That of a name such as openai:gpt-4o. A path or an object has none."""
    if not isinstance(model, str) or ":" not in model:
        return ""
    return model.partition(":")[0].casefold()


def api_of(model: object) -> Api | None:
    """The interface that a model's name asks for."""
    return APIS.get(prefix_of(model))


@dataclass(frozen=True)
class Address:
    """It holds the name of the key's variable and never the key, so it is safe to store."""

    api: Api
    model: str
    url: str
    named_variable: str | None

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
        return (
            "No key was sent: put it in an environment variable, and name that with --api-key-env."
        )

    def private_headers(self) -> list[str]:
        """What the client adds from the environment for the vendor's sake, which may be secret."""
        if self.is_vendor:
            return []
        lines = os.environ.get(f"{self.api.package.upper()}_CUSTOM_HEADERS", "").split("\n")
        custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
        return [*self.api.account_headers, *custom]


def find_address(model: str, base_url: str | None, key_variable: str | None) -> Address:
    api, name = api_of(model), model.partition(":")[2].strip()
    assert api is not None
    if not name:
        raise UsageError(f"Name the model after the colon, as in -m {api.package}:NAME.")
    variable = f"{api.package.upper()}_BASE_URL"
    url = (base_url or os.environ.get(variable) or api.vendor_url).strip().rstrip("/")
    _check_url(url, "--base-url" if base_url else variable)
    if isinstance(api, Anthropic):
        # Its client adds this itself, and people copy it from the other interface.
        url = url.removesuffix("/v1")
    return Address(api, name, url, key_variable)


def _check_url(url: str, source: str) -> None:
    """The URL is not repeated in the message, since it may hold a password."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise UsageError(f"{source} must be a URL, such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(
            f"{source} is stored with the run, so it may hold no password or query. Put the key in "
            "an environment variable, and name that with --api-key-env."
        )
