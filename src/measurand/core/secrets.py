"""Secrets in headers, URLs and request bodies. No message here repeats one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

# What is stored and shown in place of a value.
MASK = "***"
_PUBLIC_PARAMETERS = ("api-version", "api_version")
_HEADER = re.compile(r"([\w.-]+) *[:=](.*)", re.ASCII | re.DOTALL)
_HOW_TO_WRITE = "Write it in quotes as 'NAME: VALUE'"
# Names that say who asks, and not which model answers. A bare "-key" is not enough: a gateway's
# virtual key or routing key chooses the provider.
_CREDENTIAL = re.compile(
    r"(?:^|[-_])(?:auth|authorization|(?:api|access|subscription|functions)[-_]?key"
    r"|token|secret|password|signature)$|^(?:key|sig|code|cookie)$",
    re.IGNORECASE,
)
# In a body, all under these names is secret too. A tokenizer's tokens and a cache's keys are not.
_SECRET_FIELD = re.compile(r"(?:^|[-_])(?:keys?|secrets?|credentials?|headers|passwd|bearer|jwt)$")
_PUBLIC_FIELD = re.compile(r"(?:^|_)(?:(?:[be]os|pad|stop|start|end)_token|cache_key)$|^code$")
_PREFIXED_KEY = re.compile(r"(?:bearer\s+|(?:[sprg]k|gsk|hf|xai|key|token|secret)[-_])\S{8,}", re.I)
_RANDOM = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16}|[\da-f]{8}(?:-[\da-f]{4}){3}-", re.I)


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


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
        return masked_path(url)
    shown = (
        f"{name}={value if name in _PUBLIC_PARAMETERS else MASK}".removeprefix("=")
        for name, value in parameters
    )
    return f"{masked_path(url.partition('?')[0])}?{'&'.join(shown)}"


def path_secrets(url: str) -> list[str]:
    """The parts of its path that look like a key, or follow a word such as "token"."""
    parts = url.partition("?")[0].split("/")[3:]
    return [
        part
        for before, part in zip(["", *parts], parts, strict=False)
        if part != MASK and not re.search(r"\$\{|\{\{", part)
        if _PREFIXED_KEY.match(part)
        or _RANDOM.search(part)
        or (len(part) > 7 and is_credential(before))
    ]


def masked_path(url: str) -> str:
    secrets = path_secrets(url)
    return "/".join(MASK if part in secrets else part for part in url.split("/"))


def masked_body(body: Any, name: str = "") -> Any:
    """With the secrets at any depth masked."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    is_named = (is_credential(words) or _SECRET_FIELD.search(words)) and not _PUBLIC_FIELD.search(
        words
    )
    if isinstance(body, dict):
        # A schema's properties are named by their author, and hold no values.
        is_schema = name in ("properties", "$defs")
        return {
            key: masked_body(x, "" if is_schema else name if is_named else key)
            for key, x in body.items()
        }
    if isinstance(body, list):
        return [masked_body(value, name) for value in body]
    if not (body and isinstance(body, str)):
        return body
    if is_named or _PREFIXED_KEY.fullmatch(body):
        return MASK
    return (
        masked_url(re.sub("//[^/]*@", f"//{MASK}@", body))
        if re.match(r"https?://\S+$", body)
        else body
    )


def body_secrets(body: Any) -> list[str]:
    """The texts that `masked_body` changes."""
    pairs = zip(texts_in(body), texts_in(masked_body(body)), strict=True)
    return [text for (_, text), (_, shown) in pairs if text != shown]


def has_masks(body: Mapping[str, Any] | None) -> bool:
    # In a stop string, three stars may be meant.
    fields = {name: value for name, value in (body or {}).items() if "stop" not in name}
    return any(x == MASK or (MASK in x and x.startswith("http")) for _, x in texts_in(fields))


def texts_in(body: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text, with the key that it stands under."""
    if isinstance(body, str):
        yield key, body
    elif isinstance(body, Mapping):
        for name, value in body.items():
            yield from texts_in(value, name)
    elif isinstance(body, list):
        for value in body:
            yield from texts_in(value, key)


def _parameters(url: str) -> list[tuple[str, str]]:
    """A part that is no NAME=VALUE is all value, and has an empty name."""
    parameters = []
    for part in filter(None, url.partition("?")[2].split("&")):
        name, _, value = part.partition("=")
        parameters.append((name, value) if value.strip("=") else ("", part))
    return parameters
