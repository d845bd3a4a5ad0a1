"""A command's arguments and flags, made from its function's parameters and its settings."""

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand

from measurand.core.settings import flag
from measurand.session.command import Command, keyword
from measurand.session.parameters import Parameter

JSON = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
VERBOSE = Annotated[bool, typer.Option("--verbose", help="Print every finding and table.")]
TRAILING = Annotated[list[str] | None, typer.Argument(hidden=True)]
# These stand in the first panel of --help, with the command's own flags.
COMMON = ("base_url", "shots", "limit", "sample", "readout", "system", "thinking", "chat")
# Settings that take Python objects, and on the command line a text or several KEY=VALUE.
_TYPED_AS: dict[str, Any] = {
    **dict.fromkeys(("extra_body", "extractor", "matcher", "corrections"), str | None),
    **dict.fromkeys(("judge", "tools"), str | None),
    **dict.fromkeys(("template_arg", "http_header", "check", "price"), list[str] | None),
}


def flags_of(command: Command, helps: Mapping[str, str], *, json: bool) -> inspect.Signature:
    shown = [x for x in command.parameters.values() if not x.flag.python_only]
    parameters = [_of_parameter(parameter, helps.get(parameter.name)) for parameter in shown]
    parameters += (keyword(x.flag.trailing, TRAILING, None) for x in shown if x.flag.trailing)
    parameters.append(keyword("typer_context", typer.Context, None))
    if json:
        parameters += keyword("as_json", JSON, False), keyword("verbose", VERBOSE, False)
    return inspect.Signature([*parameters, *_of_settings(command, helps)])


def _of_parameter(parameter: Parameter, help_: str | None) -> inspect.Parameter:
    """A positional parameter is an argument, unless it has a flag's name, as a model has."""
    takes, spelling, default = parameter.takes, parameter.flag, parameter.default
    kind: Any = takes.typed_as if takes else parameter.plain
    if isinstance(kind, UnionType):
        kind = get_args(kind)[0]
    if spelling.repeats or (takes and takes.many):
        kind = list[kind]
    if default is None or default == ():
        kind, default = kind | None, None
    if parameter.is_positional and not spelling.names:
        return keyword(parameter.name, Annotated[kind, typer.Argument(help=help_)], default)
    # A switch that is off by default needs no --no- form.
    names = spelling.names or ([flag(parameter.name)] if default is False else [])
    option = typer.Option(
        *names, help=help_, envvar=spelling.envvar, rich_help_panel=spelling.panel
    )
    return keyword(parameter.name, Annotated[kind, option], default)


def _of_settings(command: Command, helps: Mapping[str, str]) -> Iterator[inspect.Parameter]:
    for name, field in command.settings.items():
        names = [flag(name)] if field.default is False else []
        # Long lists of choices would squeeze the help text, which names them anyway.
        metavar = "<name>" if "Literal" in str(field.annotation) else None
        # A few settings need no headings.
        panel = field.json_schema_extra["panel"] if len(command.settings) > 5 else None
        panel = None if name in COMMON else panel
        option = typer.Option(*names, help=helps.get(name), metavar=metavar, rich_help_panel=panel)
        kind = _TYPED_AS.get(name, field.annotation)
        yield keyword(name, Annotated[kind, option], field.default)


def parser_of(command: Command) -> type[TyperCommand]:
    """One that lets the flags that spread take several words, and refuses a flag given twice."""
    spreading = {
        name
        for parameter in command.parameters.values()
        if parameter.flag.spreads
        for name in parameter.flag.names or [flag(parameter.name)]
    }

    class Spreading(TyperCommand):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            words, current = list[str](), None
            for word in args:
                if word.startswith("-"):
                    current = word if word in spreading else None
                elif current and words[-1] != current:
                    words.append(current)
                words.append(word)
            *_, given = self.make_parser(ctx).parse_args(list(words))
            for option, count in Counter(given).items():
                if count > 1 and _would_lose_one(option, words):
                    names = " / ".join([*option.opts, *option.secondary_opts])
                    ctx.fail(f"{names} is given {count} times, and takes one value. Give it once.")
            return super().parse_args(ctx, words)

    return Spreading


def _would_lose_one(option: Any, words: list[str]) -> bool:
    """A switch may be repeated, unless it is also given in its --no- form."""
    if option.is_flag:
        return all(set(names) & set(words) for names in (option.opts, option.secondary_opts))
    return not option.multiple
