"""measurand gate init, freeze, run and confirm"""

from collections.abc import Sequence
from typing import Annotated, Any

from measurand.core.records import Result
from measurand.core.settings import REACH_SETTINGS
from measurand.session.command import Session, command
from measurand.session.parameters import Flag, InputFile, OutputFile, Takes, is_path
from measurand.session.study import Study

STUDY = Study.in_package(__package__)
# What a protocol leaves open.
SETTINGS = (*REACH_SETTINGS, "trust_remote_code", "cache")
ModelNames = Annotated[
    Any,
    Takes("a model's name or folder", is_path, "value", many=True, typed_as=str),
    Flag(("--model", "-m"), trailing="more"),
]
StandIns = Annotated[Sequence[Any], Flag(python_only=True)]


@command(
    STUDY,
    name="gate init",
    example="measurand gate init numbers.yaml -m HuggingFaceTB/SmolLM2-135M-Instruct",
    saves="never",
    interrupted="No model was asked.",
)
def gate_init(
    session: Session,
    file: OutputFile,
    models: ModelNames = (),
    *,
    template: str | None = None,
    readout: str = "first-token",
    parent: InputFile | None = None,
    base_url: str | None = None,
    model_version: str | None = None,
) -> Result:
    """Write a protocol to edit and freeze.

    Args:
        file: The protocol, a new YAML file.
        models: A model, or several for a panel. Default: the parent's.
        template: number-comparison or marbles. Default: the parent's, or number-comparison.
        readout: first-token, whole-string, calibrated, number or probe.
        parent: The frozen protocol that this one follows from, and takes its gates from.
        base_url: The URL of the models behind a server.
        model_version: Any text that tells this served model from others.
    """
    from measurand.studies.gate.drafting import write_protocol

    return session.result(
        write_protocol(file, models, template, readout, parent, base_url, model_version)
    )


@command(
    STUDY,
    name="gate freeze",
    example="measurand gate freeze numbers.yaml",
    settings=("base_url", "http_header", "trust_remote_code"),
    saves="never",
    interrupted="No model was asked.",
)
def gate_freeze(session: Session, file: InputFile, *, backends: StandIns = ()) -> Result:
    """Pin the models' revisions, and hash them with the protocol and its prompts.

    Args:
        file: The protocol, a YAML file.
        backends: Models in memory, such as functions. Each stands in for the model of its name.
    """
    from measurand.studies.gate.freezing import freeze

    return session.result(freeze(session, file, backends))


@command(
    STUDY, name="gate run", example="measurand gate run numbers.yaml", settings=SETTINGS, asks=True
)
def gate_run(session: Session, file: InputFile, *, backends: StandIns = ()) -> Result:
    """Screen the models, and decide once. Exits with 1 if none is eligible.

    `details["decision"]` is SELECTED or NO-ELIGIBLE-MODEL, or None if some passes got no reply.
    The record is written beside the protocol, and `out` gets a copy.

    Args:
        file: The frozen protocol.
        backends: Models in memory, as they were given to `gate_freeze`.
    """
    from measurand.studies.gate.screening import screen

    return screen(session, file, backends)


@command(
    STUDY,
    name="gate confirm",
    example="measurand gate confirm numbers.yaml",
    settings=SETTINGS,
    asks=True,
)
def gate_confirm(session: Session, file: InputFile, *, backends: StandIns = ()) -> Result:
    """Hold the selected model to the same gates on unseen stimuli. Exits with 1 if it misses one.

    `details["decision"]` is CONFIRMED or NOT-CONFIRMED, or None if some passes got no reply.
    The record is written beside the protocol, and `out` gets a copy.

    Args:
        file: The frozen protocol, whose screen has selected a model.
        backends: Models in memory, as they were given to `gate_freeze`.
    """
    from measurand.studies.gate.screening import confirm

    return confirm(session, file, backends)
