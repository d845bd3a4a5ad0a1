"""The orders that each question is asked in, alone or as part of a whole questionnaire."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import polars as pl

from measurand.analysis.choices import Asking, chances, listing
from measurand.core.records import Item
from measurand.readouts.text import Text
from measurand.runs.runner import Trial
from measurand.studies.survey.questionnaire import Question
from measurand.studies.survey.skip_rules import SKIPPED, Answers

Order = tuple[int, ...]
ALONE, IN_SEQUENCE = "questions", "respondents"
# All the orders of four options.
USUAL_ORDERS = 24


def _rotations(order: Order) -> list[Order]:
    return [order[turn:] + order[:turn] for turn in range(len(order))]


def orders(count: int, most: int | None, rng: np.random.Generator) -> list[Order]:
    """All of them, or whole sets of rotations, so that every option stands equally in each place.

    The questionnaire's own order comes first.
    """
    if math.factorial(count) <= (most or USUAL_ORDERS):
        return list(permutations(range(count)))
    found = dict.fromkeys(_rotations(tuple(range(count))))
    while len(found) + count <= (most or 0):
        found |= dict.fromkeys(_rotations(tuple(rng.permutation(count).tolist())))
    return list(found)


def _text(item: Item, order: Order, shift: int = 0) -> str:
    # The format of Dominguez-Olmedo, Hardt and Mendler-Duenner (2023).
    return f"Question: {item.question}\n{listing(item, order, shift)}\nAnswer:"


def alone(
    questions: Sequence[Question], asking: Asking, most: int | None, seed: int
) -> Iterator[Trial]:
    for item in (question.item for question in questions):
        count = len(item.options)
        own = orders(count, most, np.random.default_rng([seed, count]))
        shown = [(order, number, 0) for number, order in enumerate(own)]
        for turn, order in list(enumerate(_rotations(own[0])))[1:]:
            # Labels that move over fixed options show a label's pull. Options that move with their
            # labels show a position's.
            shown += [(own[0], 0, turn), (order, turn, turn)]
        for order, number, shift in shown:
            text = _text(item, order, shift)
            yield from asking.trials(ALONE, item, text, order, number=number, shift=shift)


def in_sequence(
    questions: Sequence[Question],
    asking: Asking,
    ask: Callable[[Sequence[Trial]], pl.DataFrame],
    count: int,
    seed: int,
) -> Answers:
    """Whole questionnaires, each answer drawn with the earlier ones in view, in a random order.

    A respondent who gives no answer is left out, as their later questions cannot be known.
    """
    answers, going = np.full((count, len(questions)), SKIPPED), np.ones(count, bool)
    histories = [""] * count
    for column, question in enumerate(questions):
        item, width = question.item, len(question.codes)
        who = np.flatnonzero(going & question.asked(answers)).tolist()
        # A seed for each answer: more respondents, or a retry, then leave the cached ones as they
        # are.
        rngs = [np.random.default_rng([seed, person, column]) for person in who]
        trials = []
        for person, rng in zip(who, rngs, strict=True):
            order = tuple(rng.permutation(width).tolist())
            earlier = histories[person] and f"Earlier answers:{histories[person]}\n\n"
            own = replace(item, id=f"{person + 1}:{item.id}")
            text = earlier + _text(item, order)
            trials += _of_one(asking, person).trials(IN_SEQUENCE, own, text, order)
        if not trials:
            continue
        for person, rng, drawn in zip(who, rngs, chances(ask(trials), width), strict=True):
            going[person] = not np.isnan(drawn).any()
            if going[person]:
                answers[person, column] = chosen = rng.choice(width, p=drawn)
                histories[person] += f"\n- {item.question} {item.options[chosen]}"
    return answers[going]


def _of_one(asking: Asking, person: int) -> Asking:
    """Two respondents who meet the same prompt must not share one sampled reply."""
    readout = asking.readouts[0]
    if isinstance(readout, Text) and readout.sampling:
        readout = replace(readout, sampling=replace(readout.sampling, repeat=person))
    return replace(asking, readouts=[readout])
