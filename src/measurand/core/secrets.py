"""HTTP headers and query strings, whose values are secrets. No message here repeats a value."""

import re
from collections.abc import Mapping

# What is stored and shown in place of a value.
MASK = "***"
_PUBLIC_PARAMETERS = ("api-version", "api_version")
_HEADER = re.compile(r"([\w.-]+) *[:=](.*)", re.ASCII | re.DOTALL)
_HOW_TO_WRITE = "Write it in quotes as 'NAME: VALUE'"


def parse_headers(given: object) -> dict[str, str] | None:
    """From a dict, or from lines of NAME: VALUE or NAME=VALUE. Names are put in lower case."""
    if isinstance(given, Mapping):
        if not all(isinstance(value, str) for value in given.values()):
            raise ValueError("Each header's value must be text")
        given = [f"{name}:{value}" for name, value in given.items()]
    if given is None:
        return None
    headers: dict[str, str] = {}
    for line in given if isinstance(given, list | tuple) else [given]:
        match = _HEADER.fullmatch(line) if isinstance(line, str) else None
        # A key given alone may end in = as padding, and must not be taken for a name.
        if not match or not match[2].strip(" ="):
            raise ValueError(_HOW_TO_WRITE)
        name, value = match[1].lower(), match[2].strip(" ")
        if not is_header_value(value):
            raise ValueError(f"{name} holds a line break, or another character that no header has")
        if name in ("content-length", "transfer-encoding"):
            raise ValueError(f"The harness sets {name} itself")
        if name in headers:
            raise ValueError(f"{name} is given twice")
        headers[name] = value
    return headers or None


def is_header_value(text: str) -> bool:
    return text.isascii() and text.isprintable()


def secret_parameters(url: str) -> list[tuple[str, str]]:
    """The names and values of a URL's query, as written, other than the public ones."""
    return [(name, value) for name, value in _parameters(url) if name not in _PUBLIC_PARAMETERS]


def masked_url(url: str) -> str:
    if not (parameters := _parameters(url)):
        return url
    shown = (
        f"{name}={value if name in _PUBLIC_PARAMETERS else MASK}".removeprefix("=")
        for name, value in parameters
    )
    return f"{url.partition('?')[0]}?{'&'.join(shown)}"


def _parameters(url: str) -> list[tuple[str, str]]:
    """A part that is no NAME=VALUE is all value, and has an empty name."""
    parameters = []
    for part in filter(None, url.partition("?")[2].split("&")):
        name, _, value = part.partition("=")
        parameters.append((name, value) if value.strip("=") else ("", part))
    return parameters
