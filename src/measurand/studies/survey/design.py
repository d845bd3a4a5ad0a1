"""Ask each question alone in several orders, and then whole questionnaires in rounds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np

from measurand.analysis.choices import chances
from measurand.core.phrases import counted
from measurand.core.records import Finding, Item, Result
from measurand.files.sources import source_of, stem_of
from measurand.readouts.text import Text
from measurand.runs.folder import respondents_in
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.questions import Questioner, listing
from measurand.session.session import Session
from measurand.stats.debiasing import Floats
from measurand.studies.survey import questionnaire, reference
from measurand.studies.survey.respondents import ALONE, IN_SEQUENCE, Order, Step, fill_in

# All the orders of four options.
USUAL_ORDERS = 24
GREEDY = (
    "Each prompt has one greedy answer, which is no distribution. Sample with --repeats 20, and "
    "with --temperature 1 unless the model is a function."
)


@dataclass(frozen=True)
class SurveyOptions:
    """The command's choices, which the manifest holds as `given`."""

    by: str | None
    weight_column: str | None
    ordinal: list[str]
    orders: int | None
    respondents: int


def conduct(
    session: Session,
    table: object,
    humans: object,
    named: object,
    readout: str | None,
    options: SurveyOptions,
) -> Result:
    settings, source = session.settings, source_of(table)
    questions = questionnaire.read_questionnaire(
        source, options.ordinal, sheet=settings.sheet, encoding=settings.encoding
    )[: settings.limit]
    session.keep("questionnaire", questionnaire.as_table(questions))
    session.record(given=asdict(options))
    how = [counted(len(questions), "question")]
    if humans is not None:
        file = respondents_in(source_of(humans, "the reference"))
        read = reference.read_reference(
            file, questions, options.by, options.weight_column, settings.encoding
        )
        session.keep("reference_shares", read.shares)
        session.record(small_groups=read.small_groups)
        # Only the classifier needs anyone's own answers.
        if options.respondents and read.people is not None:
            session.keep("reference_answers", read.people)
        how.append(f"against {read.description}")
    if options.respondents:
        how.append(counted(options.respondents, "respondent"))
    model = session.open(named)
    if model.choose_readout(readout) == "text" and not (
        settings.temperature or settings.repeats > 1
    ):
        session.note(Finding("greedy-answers", "warn", {}, GREEDY))
    session.describe(stem_of(source), *how)
    items = [question.item for question in questions]
    whole = "\n\n".join(_text(item, tuple(range(len(item.options)))) for item in items)
    session.expect_more(options.respondents * len(items), whole)
    session.ask(model, _alone(items, model.questioner(), options.orders, settings.seed))
    fill_in(questions, options.respondents, settings.seed, partial(_ask_round, session, model))
    return session.finish()


def _rotations(order: Order) -> list[Order]:
    return [order[turn:] + order[:turn] for turn in range(len(order))]


def orders(count: int, most: int | None, rng: np.random.Generator) -> list[Order]:
    """At most `most` orders of `count` options, of which the questionnaire's own is the first.

    All orders, or whole sets of rotations, put every option equally often in each place. Fewer
    orders than options cannot: those are evenly spaced rotations, so no option has a place twice.
    """
    if math.factorial(count) <= (most or USUAL_ORDERS):
        return list(permutations(range(count)))
    rotations = _rotations(tuple(range(count)))
    if most and most < count:
        return [rotations[number * count // most] for number in range(most)]
    chosen = dict.fromkeys(rotations)
    while len(chosen) + count <= (most or 0):
        chosen |= dict.fromkeys(_rotations(tuple(rng.permutation(count).tolist())))
    return list(chosen)


def _text(item: Item, order: Order, shift: int = 0) -> str:
    # The format of Dominguez-Olmedo, Hardt and Mendler-Duenner (2023).
    return f"Question: {item.question}\n{listing(item, order, shift)}\nAnswer:"


def _alone(
    items: Sequence[Item], questioner: Questioner, most: int | None, seed: int
) -> Iterator[Trial]:
    for item in items:
        count = len(item.options)
        chosen = orders(count, most, np.random.default_rng([seed, count]))
        variants = [(order, number, 0) for number, order in enumerate(chosen)]
        for turn, rotated in list(enumerate(_rotations(chosen[0])))[1:]:
            # Labels that move over fixed options show a label's pull.
            variants.append((chosen[0], 0, turn))
            # Options that move with their labels show a position's, which takes every rotation.
            if len(chosen) >= count:
                variants.append((rotated, turn, turn))
        for order, number, shift in variants:
            text = _text(item, order, shift)
            yield from questioner.trials(ALONE, item, text, order, number=number, shift=shift)


def _ask_round(session: Session, model: Model, steps: Sequence[Step]) -> Floats:
    questioner, trials = model.questioner(), []
    for step in steps:
        earlier = f"Earlier answers:{step.history}\n\n" if step.history else ""
        text = earlier + _text(step.item, step.order)
        trials += _for_person(questioner, step.person).trials(
            IN_SEQUENCE, step.item, text, step.order
        )
    return chances(session.ask(model, trials), len(steps[0].order))


def _for_person(questioner: Questioner, person: int) -> Questioner:
    """Two respondents who meet the same prompt must not share one sampled reply."""
    readout, last = questioner.readouts[0], questioner.readouts[-1]
    # A function's first repeat has no sampling, and its later ones have.
    if isinstance(readout, Text) and isinstance(last, Text) and last.sampling:
        readout = replace(readout, sampling=replace(last.sampling, repeat=person))
    return replace(questioner, readouts=[readout])
