"""Render a chat template as transformers does, without the seconds that importing it takes.

This is for learning how a template behaves. The tokenizer renders what a model is given.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace


class _Generation(Extension):
    """The tag that marks a trainer's targets. It changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class _Namespace(Namespace):
    """As in transformers, a stranger's template may not set Python's own attributes."""

    def __init__(self, /, *given: Any, **named: Any) -> None:
        super().__init__()
        for name, value in dict(*given, **named).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise TemplateError(f"a template may not set {name!r}")
        Namespace.__setitem__(self, name, value)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


@lru_cache(maxsize=8)
def _compiled(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
    )
    environment.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
    environment.globals |= {
        "raise_exception": _refuse,
        "strftime_now": datetime.now().strftime,
        "namespace": _Namespace,
        "dict": lambda *given, **named: dict(*given, **named),
    }
    return environment.from_string(source)


def rendered(
    source: str,
    messages: Sequence[Mapping[str, Any]],
    arguments: Mapping[str, Any],
    *,
    add_generation_prompt: bool = True,
) -> str:
    """With no BOS or EOS token. Raises a TemplateError for whatever goes wrong."""
    usual = {"tools": None, "documents": None, "bos_token": "", "eos_token": ""}
    try:
        return _compiled(source).render(
            usual | dict(arguments), messages=messages, add_generation_prompt=add_generation_prompt
        )
    except Exception as error:  # A template is a program, and can fail as any other.
        raise TemplateError(str(error)) from error
