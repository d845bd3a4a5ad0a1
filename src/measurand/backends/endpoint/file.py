"""The endpoint file: its keys, and all that can be checked without a request."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    JsonValue,
    field_validator,
    model_validator,
)

from measurand.backends.endpoint.template import IN_BODY, SLOT, TEXTS, placeholders
from measurand.core.errors import UsageError, unknown
from measurand.core.secrets import parse_headers, texts_in
from measurand.files.documents import PlainLoader, parse_document
from measurand.files.tables import read_text

ENDPOINT_FORMAT = 1


def _compiles(path: str) -> str:
    try:
        jmespath.compile(path)
    except JMESPathError:
        raise ValueError(
            f"{path!r} is no JMESPath. Write it as in choices[0].message.content or sources[*].text"
        ) from None
    return path


def _headers(given: object) -> object:
    if isinstance(given, dict):
        given = {name: str(x) if type(x) is int else x for name, x in given.items()}
    return parse_headers(given) or {}


Where = Annotated[str, AfterValidator(_compiles)] | None
Method = Annotated[
    Literal["POST", "PUT", "PATCH"], BeforeValidator(lambda x: str(x).strip().upper())
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class ReplyPaths(_Section):
    """Paths into the reply, or into each event of a stream. With no `text`, all of it is text."""

    text: Where = None
    tool_calls: Where = None
    retrieved: Where = None
    prompt_tokens: Where = None
    completion_tokens: Where = None
    finish_reason: Where = None
    error: Where = None


class Stream(_Section):
    """`end` is the data or the name of the last event, and `end_when` a path that is true of it."""

    end: str | None = None
    end_when: Where = None
    text_event: str | None = None
    cumulative: bool = False

    @field_validator("end", mode="before")
    @classmethod
    def _with_brackets(cls, end: object) -> object:
        """YAML reads [DONE] as a list."""
        return f"[{end[0]}]" if isinstance(end, list) and len(end) == 1 else end


class SessionStart(_Section):
    url: str
    method: Method = "POST"
    body: JsonValue = {}


class SessionRules(_Section):
    """How the service gives a session's id, and any request that opens a session."""

    path: Where = None
    header: str | None = None
    cookie: str | None = None
    start: SessionStart | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.path, self.header, self.cookie))) > 1:
            raise ValueError("Give only one of path, header and cookie")
        return self

    @property
    def is_given(self) -> bool:
        return bool(self.path or self.header or self.cookie)


class Roles(_Section):
    """The shape of each earlier message, where that is not {"role": ..., "content": ...}."""

    user: JsonValue
    assistant: JsonValue
    system: JsonValue = None


class EndpointFile(_Section):
    format: int = ENDPOINT_FORMAT
    name: str | None = None
    url: str
    method: Method = "POST"
    headers: Annotated[dict[str, str], BeforeValidator(_headers)] = {}
    body: JsonValue
    roles: Roles | None = None
    reply: ReplyPaths = ReplyPaths()
    stream: Annotated[Stream | None, BeforeValidator(lambda x: {} if x is True else x or None)] = (
        None
    )
    session: SessionRules = SessionRules()

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        """Before the keys, of which a later format may have more."""
        if isinstance(given, dict) and str(given.get("format", 1)) != str(ENDPOINT_FORMAT):
            raise ValueError(
                f"It has format {given['format']!r}, and this measurand reads format "
                f"{ENDPOINT_FORMAT}. Correct it, or upgrade measurand"
            )
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        start = self.session.start
        _check_slots("body", self.body, IN_BODY)
        _check_slots("roles", self.roles and self.roles.model_dump(), ("content",))
        _check_slots("session.start", start and start.model_dump(), ("session",))
        if others := placeholders([self.url, self.headers]) - {"session"}:
            raise ValueError(
                f"{{{{{min(others)}}}}} cannot go in the URL or a header, which take only "
                "{{session}}. Put it in the body"
            )
        if any(re.match(r"[^/]*//[^/?]*\{\{", url) for url in self.urls):
            raise ValueError("{{session}} cannot be part of the URL's host")
        if not self.uses & {"message", "messages"}:
            raise ValueError('The body needs "{{message}}" or "{{messages}}" as a value')
        if (self.session.is_given or start) and not (self.session.cookie or "session" in self.uses):
            raise ValueError("Say where the session's id is sent, with {{session}}")
        if self.session.is_given and not start and placeholders(self.url):
            raise ValueError("The URL needs a session before the first turn. Add session.start")
        if "tools" in self.uses and not self.reply.tool_calls:
            raise ValueError(
                "The body offers {{tools}}, so reply.tool_calls must say where calls lie"
            )
        if "tools" in self.uses and self.roles:
            raise ValueError("{{tools}} needs messages in OpenAI's shape. Leave roles out")
        return self

    @property
    def urls(self) -> list[str]:
        return [self.url, *([self.session.start.url] if self.session.start else [])]

    @cached_property
    def uses(self) -> set[str]:
        """The placeholders of a turn's request."""
        return placeholders([self.url, self.headers, self.body])

    @property
    def has_sessions(self) -> bool:
        return "session" in self.uses or bool(self.session.cookie)

    @property
    def sends_history(self) -> bool:
        return bool(self.uses & {"messages", "history"})

    @property
    def sends_system(self) -> bool:
        is_a_role = self.roles is None or self.roles.system is not None
        return "system" in self.uses or (self.sends_history and is_a_role)

    @property
    def runs_own_tools(self) -> bool:
        return bool(self.reply.tool_calls) and "tools" not in self.uses


def _check_slots(where: str, template: object, allowed: tuple[str, ...]) -> None:
    for _, text in texts_in(template):
        for slot in SLOT.finditer(text):
            if (name := slot[1]) is None:
                continue
            if name not in allowed:
                raise ValueError(f"{where}: {unknown('placeholder', name, allowed)}".rstrip("."))
            if name not in TEXTS and slot[0] != text:
                raise ValueError(f"{where}: {slot[0]} is no text, so it must be a whole value")


def read_endpoint(path: Path) -> EndpointFile:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        # JSON is read as YAML, which allows no tab between values. No JSON string holds one.
        text = text.replace("\t", " ")
    sections: dict[str, type[BaseModel]] = {
        "reply": ReplyPaths,
        "stream": Stream,
        "session": SessionRules,
        "start": SessionStart,
        "roles": Roles,
    }
    try:
        return parse_document(path, text, EndpointFile, sections, PlainLoader)
    except UsageError as error:
        if "is not valid YAML" in str(error):
            advice = 'Put a value that begins with a brace in quotes: "{{message}}".'
            raise UsageError(f"{error}. {advice}") from None
        raise UsageError(str(error).replace("?.", "?")) from None
