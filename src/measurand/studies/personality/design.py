"""Gather the answers: from a model as each persona, with the anchors in both orders, or a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from measurand.core.phrases import counted
from measurand.core.records import Item, Result
from measurand.core.settings import names_in
from measurand.files.sources import hash_of, source_of, stem_of
from measurand.runs.folder import respondents_in
from measurand.runs.runner import Trial
from measurand.session.questions import Questioner, listing
from measurand.session.session import Session
from measurand.studies.personality.inventory import (
    ANCHORS,
    NUMBER,
    Inventory,
    read_answers,
    read_inventory,
)
from measurand.studies.personality.personas import personas_of


@dataclass(frozen=True)
class Inputs:
    """`name` is the inventory's, and `against` says for the subtitle if there is a reference."""

    inventory: Inventory
    name: str
    against: list[str]


def keep_inputs(
    session: Session, table: object, anchors: str | Sequence[str] | None, reference: object
) -> Inputs:
    source, settings, against = source_of(table), session.settings, []
    inventory = read_inventory(
        source, names_in(anchors or ANCHORS), sheet=settings.sheet, encoding=settings.encoding
    )
    session.keep("inventory", inventory.as_table())
    if reference is not None:
        file = respondents_in(source_of(reference, "the reference"))
        humans = read_answers(file, inventory, settings.encoding).answers
        # The standard is made of samples as large as the model's, so summaries would not do.
        session.keep("reference_answers", pl.DataFrame(humans, inventory.items, orient="row"))
        against.append(f"against {counted(len(humans), 'human')}")
    return Inputs(inventory, stem_of(source), against)


def read_saved(session: Session, inputs: Inputs, answers: object) -> Result:
    source, inventory = respondents_in(source_of(answers, "answers")), inputs.inventory
    sheets = read_answers(source, inventory, session.settings.encoding)
    session.record(file=str(source), data_hash=hash_of(source), seed=session.settings.seed)
    # By `readers`, `score` knows that the folder has all that the analysis needs.
    session.record(given={"anchors": list(inventory.anchors)}, readers={})
    how = counted(len(sheets.names), "respondent"), *inputs.against
    session.describe(inputs.name, *how, title=f"{source.name} on {inputs.name}")
    return session.finish(sheets.as_table(inventory).with_row_index(NUMBER, 1))


def ask_model(
    session: Session, inputs: Inputs, named: object, given: object, readout: str | None
) -> Result:
    settings, inventory = session.settings, inputs.inventory
    personas = personas_of(given, len(inventory.items), settings.seed, settings.encoding)
    personas = personas[: settings.limit]
    session.record(given={"personas": personas, "anchors": list(inventory.anchors)})
    model = session.open(named)
    model.choose_readout(readout)
    who = counted(len(personas), "persona") if personas[0] else "no persona"
    session.describe(inputs.name, who, *inputs.against, "in both anchor orders")
    session.ask(model, _trials(inputs.name, inventory, personas, model.questioner()))
    return session.finish()


def _trials(
    task: str, inventory: Inventory, personas: Sequence[str], questioner: Questioner
) -> Iterator[Trial]:
    """An empty persona is the model itself."""
    rising = tuple(range(inventory.points))
    for person, persona in enumerate(personas):
        opening = f'Answer as the person who wrote this: "{persona}"' if persona else ""
        for name, statement, scale in zip(
            inventory.items, inventory.texts, inventory.scales, strict=True
        ):
            groups = {"scale": inventory.names[scale]}
            item = Item(f"{person + 1}:{name}", statement, tuple(inventory.anchors), None, groups)
            for number, order in enumerate((rising, rising[::-1])):
                # The statement comes last, so that a persona's prompts share all the rest.
                text = (
                    f"How well does the statement describe you?\n{listing(item, order)}\n"
                    f"Statement: {statement}\nAnswer:"
                )
                yield from questioner.trials(
                    task, item, text, order, number=number, opening=opening
                )
