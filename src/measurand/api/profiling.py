"""personality: trait scores from a model or from saved answers, and whether they mean anything."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import polars as pl

from measurand.analysis.choices import of_replies
from measurand.api.collecting import few_collections
from measurand.session.session import interview
from measurand.api.tabular import finished
from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.hashes import file_hash
from measurand.core.options import RespondentOptions, parse_settings
from measurand.core.phrases import counted
from measurand.core.records import Estimate, Finding, Result
from measurand.core.settings import flag, names_in
from measurand.core.storage import Location
from measurand.files.sources import path_of, stem_of
from measurand.runs import folder
from measurand.studies.personality import analysis, asking, standards, style
from measurand.studies.personality.inventory import (
    ANCHORS,
    Inventory,
    Sheets,
    read_answers,
    read_inventory,
)
from measurand.studies.personality.personas import generate, planted_traits, read_personas

# Respondents for each item, by the usual rule for factor analysis.
PERSONAS_AN_ITEM = 5
MOST_PERSONAS = 100_000


@few_collections()
def personality(
    inventory: Location,
    model: Location | Backend | None = None,
    *,
    answers: Location | None = None,
    reference: Location | None = None,
    personas: int | Location | None = None,
    anchors: str | Sequence[str] | None = None,
    readout: str | None = None,
    dry_run: bool = False,
    out: Location | None = None,
    **options: Unpack[RespondentOptions],
) -> Result:
    """Give `model` a keyed inventory, or read its `answers` from a file. `reference` has people's.

    `personas` is a file of them, or how many to generate. With 0, the model answers as itself.
    """
    settings, path = parse_settings(options, RespondentOptions), path_of(inventory)
    if (model is None) == (answers is None):
        raise UsageError("Name a model with -m, or a file with --answers, but not both.")
    encoding = settings.encoding
    items = read_inventory(
        path, names_in(anchors or ANCHORS), sheet=settings.sheet, encoding=encoding
    )
    source = path_of(reference) if reference else None
    humans = read_answers(source, items, encoding).answers if source else None
    against = "" if humans is None else f", against {counted(len(humans), 'human')}"
    given = {"files": {str(own): file_hash(own) for own in filter(None, [path, source])}}
    if model is None:
        unused = settings.model_dump(exclude_defaults=True, exclude={"seed", "sheet", "encoding"})
        unused |= {"personas": personas, "readout": readout, "dry_run": dry_run or None}
        for name in (name for name, value in unused.items() if value is not None):
            raise UsageError(f"{flag(name)} is for asking a model, and --answers asks none.")
        sheets = read_answers(file := path_of(answers or ""), items, encoding)
        found = analysis.analyse(sheets, items, humans, {}, settings.seed, named=True)
        found = _headed(found, [], [], {}, with_humans=humans is not None)
        title, how = f"{file.name} on {stem_of(path)}", counted(len(sheets.names), "respondent")
        return finished(found, title, how + against, file, _table(sheets, items), given, out)
    folder.prepare(Path(out or "runs"))
    people = _personas(personas, items, settings.seed, encoding)[: settings.limit]
    with interview(model, settings, dry_run=dry_run) as talk:
        talk.choose_readout(readout, ["text"])
        trials = list(asking.trials(stem_of(path), items, people, talk.asking()))
        if dry_run:
            return talk.preview("personality", trials)
        table = talk.ask(trials)
    by, orders = {"model": talk.model}, asking.answers_by_order(table, items)
    sheets = Sheets([persona or talk.model for persona in people], orders.mean(axis=0))
    found = analysis.analyse(sheets, items, humans, by, settings.seed, named=False)
    estimates, findings = of_replies(table, by, "Use --readout text, or a larger model.")
    more, finding = style.anchor_order(orders, items, by)
    findings += [finding, *planted_traits(people, items.names)]
    found = _headed(found, [*estimates, *more], findings, by, with_humans=humans is not None)
    how = f"{counted(len(people), 'persona')}" if people[0] else "no persona"
    how += f"{against}, in both anchor orders"
    extra = {folder.RESPONDENTS: _table(sheets, items)}
    asked = {**given, "given": {"personas": people, "anchors": list(items.anchors)}}
    return talk.saved(found, stem_of(path), how, asked, out, extra)


def _personas(
    given: int | Location | None, items: Inventory, seed: int, encoding: str
) -> list[str]:
    if given is None:
        given = PERSONAS_AN_ITEM * len(items.items)
    if not str(given).removeprefix("-").isdecimal():
        return read_personas(Path(str(given)).expanduser(), encoding)
    if not 0 <= (count := int(str(given))) <= MOST_PERSONAS:
        raise UsageError(f"--personas is a file, or a count up to {MOST_PERSONAS:,}.")
    return generate(count, seed) or [""]


def _headed(
    found: Result,
    estimates: Sequence[Estimate],
    findings: Sequence[Finding],
    by: dict[str, str],
    *,
    with_humans: bool,
) -> Result:
    findings = (*found.findings, *findings)
    return replace(
        found,
        estimates=(*found.estimates, *estimates),
        findings=(standards.headline(findings, by, with_humans=with_humans), *findings),
        details={**found.details, "about": {"headline": True}},
    )


def _table(sheets: Sheets, items: Inventory) -> pl.DataFrame:
    """In the form that --answers reads, with the scale scores added."""
    scores = analysis.scale_scores(sheets.answers, items)
    columns = dict(zip(items.items, sheets.answers.T, strict=True))
    columns |= {f"score {scale}": own for scale, own in scores.items()}
    return pl.DataFrame({"respondent": sheets.names, **columns}, nan_to_null=True)
