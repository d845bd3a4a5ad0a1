"""measurand personality"""

from numbers import Integral
from typing import Annotated, Any

from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS, RESPONDENT_SETTINGS, flag
from measurand.session.command import Session, command
from measurand.session.parameters import TABLE, ModelLike, Names, TableLike, Takes
from measurand.session.study import Study

STUDY = Study.in_package(__package__)
PERSONAS = Takes(
    f"a count, {TABLE.accepted}", lambda x: isinstance(x, Integral) or TABLE.holds(x), typed_as=str
)


@command(
    STUDY,
    example="measurand personality items.csv -m openai-community/gpt2 --reference people.csv",
    settings=(*RESPONDENT_SETTINGS, *FILE_SETTINGS),
    asks=True,
)
def personality(
    session: Session,
    inventory: TableLike,
    model: ModelLike = None,
    *,
    answers: TableLike | None = None,
    reference: TableLike | None = None,
    personas: Annotated[Any, PERSONAS] = None,
    anchors: Names | None = None,
    readout: str | None = None,
) -> Result:
    """Score a personality inventory, and say whether the scores can be interpreted at all.

    Args:
        inventory: A table of item, scale, key and text.
        answers: Saved answers, in place of a model: a row a respondent.
        reference: People's answers, in the same form, to judge by.
        personas: A file of them, or how many to generate. With 0 the model answers as itself.
            Default: 5 for each item.
        anchors: With commas, rising. Default: five, Very Inaccurate to Very Accurate.
        readout: first-token or text. Default: first-token, if the model has it.
        limit: The first N personas.
        max_tokens: The budget of a written answer. Default: 128.
        repeats: Written answers to each prompt, which are averaged.
    """
    from measurand.studies.personality import design

    if (model is None) == (answers is None):
        raise UsageError("Name a model with -m, or a file with --answers, but not both.")
    inputs = design.keep_inputs(session, inventory, anchors, reference)
    if answers is None:
        return design.ask_model(session, inputs, model, personas, readout)
    unused = session.settings.model_dump(exclude_defaults=True, exclude={"seed", *FILE_SETTINGS})
    unused |= {"personas": personas, "readout": readout, "dry_run": session.dry_run or None}
    if names := [name for name, value in unused.items() if value is not None]:
        raise UsageError(f"{flag(names[0])} is for asking a model, and --answers asks none.")
    return design.read_saved(session, inputs, answers)
