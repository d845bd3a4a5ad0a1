from pathlib import Path
from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import study_command
from measurand.core.options import GateOptions

File = Annotated[Path, typer.Argument(help="The protocol, a YAML file.")]
BaseUrl = Annotated[str | None, typer.Option(help="The URL of the models behind a server.")]


def init(
    file: File,
    model: Annotated[
        list[str] | None, typer.Option("--model", "-m", help="A model. Repeat it for a panel.")
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    template: Annotated[
        str | None, typer.Option(help="number-comparison, the default, or marbles.")
    ] = None,
    readout: Annotated[
        str, typer.Option(help="first-token, whole-string, calibrated, number or probe.")
    ] = "first-token",
    parent: Annotated[
        Path | None, typer.Option(help="The frozen protocol that this one follows from.")
    ] = None,
    base_url: BaseUrl = None,
    model_version: Annotated[
        str | None, typer.Option(help="Any text that tells this served model from others.")
    ] = None,
) -> measurand.Result:
    """Write a protocol to edit and freeze.

    Example: measurand gate init numbers.yaml -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    return measurand.gate_init(
        file,
        [*(model or ()), *(more or ())],
        template=template,
        readout=readout,
        parent=parent,
        base_url=base_url,
        model_version=model_version,
    )


def freeze(file: File, base_url: BaseUrl = None) -> measurand.Result:
    """Pin the models' revisions, and hash them with the protocol and its prompts.

    Example: measurand gate freeze numbers.yaml
    """
    return measurand.gate_freeze(file, base_url=base_url)


def run(file: File, **options: Any) -> measurand.Result:
    """Screen the models, and decide once. Exits with 1 if none is eligible.

    Example: measurand gate run numbers.yaml
    """
    return measurand.gate_run(file, **options)


def confirm(file: File, **options: Any) -> measurand.Result:
    """Hold the selected model to the same gates on unseen stimuli. Exits with 1 if it misses one.

    Example: measurand gate confirm numbers.yaml
    """
    return measurand.gate_confirm(file, **options)


app = typer.Typer(
    help="Test whether a logit margin may be used as a quantity, by gates fixed in advance."
    "\n\nExample: measurand gate init numbers.yaml -m HuggingFaceTB/SmolLM2-135M-Instruct",
    no_args_is_help=True,
)
app.command("init")(study_command(init, options=None, writes=False))
app.command("freeze")(study_command(freeze, options=None, writes=False))
app.command("run")(study_command(run, options=GateOptions))
app.command("confirm")(study_command(confirm, options=GateOptions))
