"""Run a command. Errors and notes go to standard error, and its view gives the exit status."""

import inspect
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

import docstring_parser
import typer
from rich.console import Console

from measurand.cli.flags import flags_of, parser_of
from measurand.core.errors import BackendError, UsageError
from measurand.core.records import Result
from measurand.report.terminal import show
from measurand.report.text import inert
from measurand.report.view import ExitStatus
from measurand.session.command import Command
from measurand.session.study import Study


def add_command(app: typer.Typer, name: str, command: Command, job: str | None = None) -> None:
    has_result = inspect.signature(command.function).return_annotation is not None

    def start(typer_context: typer.Context, **given: Any) -> None:
        as_json, verbose = given.pop("as_json", False), given.pop("verbose", False)
        for setting in command.settings:
            # A flag that was typed wins over an experiment file, even with its default value.
            if getattr(typer_context.get_parameter_source(setting), "name", "") == "DEFAULT":
                del given[setting]
        for parameter in command.parameters.values():
            if words := given.pop(parameter.flag.trailing, None):
                given[parameter.name] = [*(given[parameter.name] or ()), *words]
        # Libraries print to standard output, which must hold the result alone.
        quiet = redirect_stdout(sys.stderr) if has_result else nullcontext()
        with reported_errors(command.interrupted), quiet:
            result = command.call(given)
        if has_result:
            raise typer.Exit(_print(result, as_json=as_json, verbose=verbose))

    text = command.docstring()
    parsed = docstring_parser.parse(text, docstring_parser.Style.GOOGLE)
    helps = {x.arg_name: " ".join((x.description or "").split()) for x in parsed.params}
    start.__dict__["__signature__"] = flags_of(command, helps, json=has_result)
    summary = " ".join(text.partition("\n\n")[0].split())
    help_ = f"{summary}\n\nExample: {command.example}" if command.example else summary
    app.command(name, help=help_, cls=parser_of(command), rich_help_panel=job)(start)


def _print(result: Result, *, as_json: bool, verbose: bool) -> ExitStatus:
    assert isinstance(result.study, Study)
    if as_json:
        print(json.dumps(result.to_dict(), allow_nan=False))
    view = result.study.shown(result)
    if not as_json:
        show(view, result, Console(highlight=False), verbose=verbose)
    return view.status


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("Note:", "yellow", record.getMessage())


def _say(heading: str, style: str, message: str) -> None:
    Console(stderr=True).print(inert(heading, style), inert(message), soft_wrap=True)


@contextmanager
def reported_errors(interrupted: str) -> Iterator[None]:
    logger, handler = logging.getLogger("measurand"), _Notices()
    logger.addHandler(handler)
    try:
        yield
    except (UsageError, OSError, BackendError) as error:
        _say("Error:", "bold red", str(error))
        stopped = isinstance(error, BackendError)
        raise typer.Exit(ExitStatus.INCOMPLETE if stopped else ExitStatus.BAD_INPUT) from None
    except KeyboardInterrupt:
        _say("Interrupted.", "yellow", interrupted)
        raise typer.Exit(ExitStatus.INTERRUPTED) from None
    finally:
        logger.removeHandler(handler)
