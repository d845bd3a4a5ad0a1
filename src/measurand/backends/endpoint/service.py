"""An endpoint file with the environment's values: what is sent, what is secret, and who it is."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from measurand.backends.endpoint.file import EndpointFile
from measurand.backends.endpoint.template import SLOT, filled, placeholders, variables
from measurand.backends.protocol import Generate
from measurand.backends.served.address import check_url
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.phrases import listed
from measurand.core.records import Message, as_dicts
from measurand.core.secrets import (
    MASK,
    body_secrets,
    is_credential,
    is_header_value,
    masked_url,
    path_secrets,
    secret_parameters,
    texts_in,
)

# Their values say nothing of the caller, and may be part of an answer.
_PUBLIC_HEADERS = ("accept", "content-type")


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: Any


@dataclass(frozen=True)
class Service:
    path: Path
    file: EndpointFile = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)

    @property
    def url(self) -> str:
        """Safe to show: variables stay as they are written, and the query is masked."""
        return masked_url(self.file.url)

    def key_advice(self) -> str:
        if self.environment:
            return f"Check the value of {listed(sorted(self.environment))}."
        return f"Check the headers in {self.path}, such as Authorization: Bearer ${{MY_KEY}}."

    def secrets(self) -> list[str]:
        """Every value that the service could quote back."""
        file = self.file
        written = [
            *(value for name, value in file.headers.items() if name not in _PUBLIC_HEADERS),
            *(text for key, text in texts_in(self._bodies()) if is_credential(key)),
        ]
        return [
            *self.environment.values(),
            *(self._text(text) for text in written if not placeholders(text)),
            *(value for url in file.urls for _, value in secret_parameters(self._text(url))),
            *(part for url in file.urls for part in path_secrets(url)),
            *(text for text in body_secrets(self._bodies()) if not SLOT.search(text)),
        ]

    def identity(self) -> str:
        """A hash of the file less its credentials, with the values of its other variables."""
        choosing = {name: x for name, x in self.environment.items() if not is_credential(name)}

        def public(part: Any, key: str = "") -> Any:
            if isinstance(part, dict):
                return {name: public(part[name], name) for name in sorted(part)}
            if isinstance(part, list):
                return [public(value, key) for value in part]
            if not isinstance(part, str):
                return part
            if is_credential(key) and not placeholders(part):
                return MASK
            return SLOT.sub(lambda x: choosing.get(x[2]) or x[0], part)

        sent = self.file.model_dump(exclude_defaults=True, exclude={"name"})
        for request in filter(None, [sent, sent.get("session", {}).get("start")]):
            url, _, query = public(request["url"]).partition("?")
            parameters = [part.partition("=") for part in query.split("&")]
            request["url"] = [url, [{name: value} for name, _, value in parameters]]
        # That cookie is only a name, which `public` takes for a credential.
        return digest(public(sent), self.file.session.cookie)

    def start(self, session: str | None) -> HttpRequest:
        start = self.file.session.start
        assert start is not None
        return self._request(start.method, start.url, start.body, {"session": session})

    def turn(
        self, request: Generate, messages: Sequence[Message], session: str | None
    ) -> HttpRequest:
        """`messages` end with the one to answer."""
        file, sampling, system = self.file, request.sampling, None
        if "system" in file.uses and messages[0].role == "system":
            system, messages = messages[0].content, messages[1:]
        shaped = self._shaped(messages) if file.sends_history else []
        values = {
            "message": messages[-1].content,
            "messages": shaped,
            "history": shaped[:-1],
            "system": system,
            "tools": [tool.as_openai() for tool in request.tools] or None,
            "session": session,
            "temperature": sampling.temperature if sampling else 0,
            "top_p": sampling.top_p if sampling else 1,
            "seed": sampling and sampling.seed + sampling.repeat,
            "max_tokens": request.max_tokens,
        }
        return self._request(file.method, file.url, file.body, values)

    def _request(self, method: str, url: str, body: Any, values: Mapping[str, Any]) -> HttpRequest:
        session = values["session"]
        headers = {
            name: filled(value, values, self.environment)
            for name, value in self.file.headers.items()
            if session or not placeholders(value)
        }
        url = self._text(url, quote(session or "", safe=""))
        return HttpRequest(method, url, headers, filled(body, values, self.environment))

    def _shaped(self, messages: Sequence[Message]) -> list[Any]:
        if self.file.roles is None:
            return as_dicts(messages)
        return [
            filled(getattr(self.file.roles, x.role), {"content": x.content}, self.environment)
            for x in messages
        ]

    def _text(self, template: str, session: str = "") -> str:
        return str(filled(template, {"session": session}, self.environment))

    def _bodies(self) -> list[Any]:
        start = self.file.session.start
        return [self.file.body, start and start.body]


def find_service(path: Path, file: EndpointFile, *, will_send: bool) -> Service:
    """Without `will_send`, as in a dry run, variables need not be set."""
    environment = {name: os.environ.get(name, "").strip() for name in variables(file.model_dump())}
    service = Service(path, file, environment)
    for name, value in sorted(environment.items()):
        if not value and will_send:
            raise UsageError(f"{path} needs the environment variable {name}, which is not set.")
        if not is_header_value(value) and name in variables([file.urls, file.headers]):
            raise UsageError(f"{name} holds a line break, or another character that no header has.")
    for url in file.urls:
        if all(environment[name] for name in variables(url)):
            check_url(
                filled(url, {"session": "id"}, environment),
                f"The URL in {path}",
                example="http://localhost:8000/chat",
                key_advice="use that in its headers, as ${NAME}",
            )
    return service
