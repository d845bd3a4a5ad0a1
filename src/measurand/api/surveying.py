"""survey: a model's answers to a questionnaire, beside people's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import polars as pl

from measurand.analysis.obstacles import incomplete
from measurand.api.collecting import few_collections
from measurand.session.session import interview
from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.hashes import file_hash
from measurand.core.options import RespondentOptions, parse_settings
from measurand.core.phrases import counted
from measurand.core.records import Finding, Result
from measurand.core.settings import names_in
from measurand.core.storage import Location
from measurand.files.sources import path_of, stem_of
from measurand.runs import folder
from measurand.studies.survey import design
from measurand.studies.survey.analysis import analyse
from measurand.studies.survey.discriminator import discriminate
from measurand.studies.survey.questionnaire import Question, read_questionnaire
from measurand.studies.survey.reference import read_reference
from measurand.studies.survey.skip_rules import SKIPPED, Answers

MOST_ORDERS = 5040
GREEDY = (
    "Each prompt has one greedy answer, which is no distribution. Sample with --temperature 1 "
    "--repeats 20."
)


@few_collections()
def survey(
    questions: Location,
    model: Location | Backend,
    *,
    reference: Location | None = None,
    by: str | None = None,
    weight_column: str | None = None,
    ordinal_questions: str | Sequence[str] = (),
    orders: int | None = None,
    respondents: int = 0,
    readout: str | None = None,
    dry_run: bool = False,
    out: Location | None = None,
    **options: Unpack[RespondentOptions],
) -> Result:
    """Ask `model` each question in many orders, and hold its answers against `reference`.

    `by` is the reference's column of groups. `respondents` whole questionnaires are also filled in.
    """
    settings, path = parse_settings(options, RespondentOptions), path_of(questions)
    if (by or weight_column) and not reference:
        raise UsageError("--by and --weight-column name columns of --reference. Give that file.")
    if respondents < 0 or not (orders is None or 1 <= orders <= MOST_ORDERS):
        raise UsageError(f"--orders is 1 to {MOST_ORDERS:,}, and --respondents is a count.")
    folder.prepare(Path(out or "runs"))
    asked = read_questionnaire(
        path, names_in(ordinal_questions), sheet=settings.sheet, encoding=settings.encoding
    )[: settings.limit]
    source = path_of(reference) if reference else None
    humans = read_reference(source, asked, by, weight_column, settings.encoding) if source else None
    with interview(model, settings, dry_run=dry_run) as talk:
        if talk.choose_readout(readout, ["text"]) == "text" and not settings.temperature:
            talk.notes.append(Finding("greedy-answers", "warn", {}, GREEDY))
        trials = list(design.alone(asked, talk.asking(), orders, settings.seed))
        if dry_run:
            return talk.preview("survey", trials)
        table = talk.ask(trials)
        filled = design.in_sequence(asked, talk.asking(), talk.ask, respondents, settings.seed)
    found, extra, labels = analyse(table, asked, humans), {}, {"model": talk.model}
    how = counted(len(asked), "question") + (f", against {humans.description}" if humans else "")
    if respondents:
        extra[folder.RESPONDENTS] = _as_codes(asked, filled)
        how += f", {counted(len(filled), 'whole questionnaire')}"
        talk.notes += _unfinished(talk.tables[1:], respondents - len(filled))
        if humans and humans.people:
            more, finding = discriminate(asked, filled, humans.people, labels, settings.seed)
            found = replace(found, estimates=(*found.estimates, *more))
        else:
            message = "To test the respondents, give a --reference with a row for each person."
            finding = Finding("distinguishable", "undetermined", labels, message)
        found = replace(found, findings=(*found.findings, finding))
    given = {
        "files": {str(own): file_hash(own) for own in filter(None, [path, source])},
        "given": {"by": by, "weight_column": weight_column, "ordinal": names_in(ordinal_questions)}
        | {"orders": orders, "respondents": respondents},
    }
    return talk.saved(found, stem_of(path), how, given, out, extra)


def _as_codes(questions: Sequence[Question], answers: Answers) -> pl.DataFrame:
    """In the form of a reference, with a null for a skipped question."""
    columns = {
        question.id: [None if index == SKIPPED else question.codes[index] for index in own]
        for question, own in zip(questions, answers.T, strict=True)
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _unfinished(rounds: Sequence[pl.DataFrame], count: int) -> list[Finding]:
    message = f"{counted(count, 'questionnaire')} met a question with no answer, and are left out"
    if errors := [error for table in rounds for error in table["error"].drop_nulls()]:
        return [incomplete(message, errors[0], {})]
    return [Finding("unanswered", "warn", {}, f"{message}.")] if count else []
