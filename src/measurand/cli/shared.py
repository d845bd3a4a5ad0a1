"""What the commands have in common: flags, output and exit status."""

import inspect
import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from measurand.core.errors import BackendError, UsageError
from measurand.core.options import Options
from measurand.core.records import Result
from measurand.core.settings import Settings, flag
from measurand.report.terminal import show
from measurand.report.text import inert

CHECK_FAILED, BAD_INPUT, INCOMPLETE, INTERRUPTED = 1, 2, 3, 130

MODEL_FLAG = typer.Option(
    "--model",
    "-m",
    help="A hub name (with @revision), folder, PEFT adapter, openai:NAME or anthropic:NAME.",
)
Model = Annotated[str, MODEL_FLAG]
Out = Annotated[Path | None, typer.Option(help="The run folder. Default: a folder under runs/.")]
Sheet = Annotated[str | None, typer.Option(help="The name of an Excel sheet.")]
Encoding = Annotated[str, typer.Option(help="The encoding of a text file.")]
ChoiceReadout = Annotated[
    str | None, typer.Option(help="first-token or text. Default: first-token, if the model has it.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show what would be asked, and ask nothing.")
]
Seed = Annotated[int, typer.Option(help="Seeds every random draw.")]
Positive = Annotated[
    str | None, typer.Option(help="The outcome that counts as yes. Default: 1, true or yes.")
]
Threshold = Annotated[float, typer.Option(help="A score from this up is decided as yes.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def study_command(
    call: Callable[..., Result],
    *,
    options: type | None = Options,
    without: str = "",
    writes: bool = True,
) -> Callable[..., None]:
    """Give `call` a flag for each of `options`, outside the panel `without`; print its result.

    `writes` says that it has a run folder.
    """

    def command(**arguments: Any) -> None:
        as_json = arguments.pop("as_json")
        # Libraries print to standard output, which must hold the result alone.
        with reported_errors(), redirect_stdout(sys.stderr):
            result = call(**arguments)
        print_result(result, as_json=as_json)
        if any(finding.code == "incomplete" for finding in result.findings):
            raise typer.Exit(INCOMPLETE)
        rejected = result.details.get("decision") and result.findings[0].level == "fail"
        if rejected or result.details.get("fail_on", {}).get("failed"):
            raise typer.Exit(CHECK_FAILED)

    own = [p for p in inspect.signature(call).parameters.values() if p.kind != p.VAR_KEYWORD]
    output = [*[_keyword("out", Out, None)] * writes, _keyword("as_json", Json, False)]
    flags = _setting_flags(options, without) if options else ()
    signature = inspect.Signature([*own, *output, *flags])
    command.__dict__["__signature__"] = signature
    command.__doc__ = call.__doc__
    return command


def print_result(result: Result, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_dict(), allow_nan=False))
    else:
        show(result, Console(highlight=False))


def _keyword(name: str, annotation: Any, default: object) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def _setting_flags(options: type, without: str) -> Iterator[inspect.Parameter]:
    for name, field in Settings.model_fields.items():
        assert isinstance(field.json_schema_extra, dict)
        panel = str(field.json_schema_extra["panel"])
        # A switch that is off by default needs no --no- form.
        names = [flag(name)] if field.default is False else []
        # Long lists of choices would squeeze the help text, which names them anyway.
        metavar = "<name>" if "Literal" in str(field.annotation) else None
        option = typer.Option(
            *names, help=field.description, metavar=metavar, rich_help_panel=panel
        )
        kind = str | None if name == "extra_body" else field.annotation
        if panel != without and name in options.__annotations__:
            yield _keyword(name, Annotated[kind, option], field.default)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("Note:", "yellow", record.getMessage())


def _say(heading: str, style: str, message: str) -> None:
    Console(stderr=True).print(inert(heading, style), inert(message), soft_wrap=True)


@contextmanager
def reported_errors(
    resume: str = "Repeat the command to go on from the cached replies.",
) -> Iterator[None]:
    logger, handler = logging.getLogger("measurand"), _Notices()
    logger.addHandler(handler)
    try:
        yield
    except (UsageError, OSError, BackendError) as error:
        _say("Error:", "bold red", str(error))
        raise typer.Exit(INCOMPLETE if isinstance(error, BackendError) else BAD_INPUT) from None
    except KeyboardInterrupt:
        _say("Interrupted.", "yellow", resume)
        raise typer.Exit(INTERRUPTED) from None
    finally:
        logger.removeHandler(handler)
