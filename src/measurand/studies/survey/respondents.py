"""Whole questionnaires. The same seeded draws fill them in, and rebuild them from observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from measurand.analysis.choices import chances
from measurand.core.records import Item
from measurand.stats.debiasing import Floats
from measurand.studies.survey.questionnaire import Question
from measurand.studies.survey.skip_rules import SKIPPED, Answers

Order = tuple[int, ...]
# The observations' two tasks.
ALONE, IN_SEQUENCE = "questions", "respondents"


@dataclass(frozen=True)
class Step:
    """One question to one respondent, whose earlier answers are listed in `history`."""

    person: int
    item: Item
    order: Order
    history: str


def fill_in(
    questions: Sequence[Question], count: int, seed: int, ask: Callable[[Sequence[Step]], Floats]
) -> Answers:
    """Draw each answer from the chances that `ask` gives for its step, which are NaN for none.

    A respondent who gives no answer is left out, as their later questions cannot be known.
    """
    answers, answering = np.full((count, len(questions)), SKIPPED), np.ones(count, bool)
    histories = [""] * count
    for column, question in enumerate(questions):
        item, width = question.item, len(question.codes)
        people = np.flatnonzero(answering & question.asked(answers)).tolist()
        if not people:
            continue
        # A seed for each answer, so that more respondents, or a retry, leave the cached ones alone.
        rngs = [np.random.default_rng([seed, person, column]) for person in people]
        steps = []
        for person, rng in zip(people, rngs, strict=True):
            numbered = replace(item, id=f"{person + 1}:{item.id}")
            order = tuple(rng.permutation(width).tolist())
            steps.append(Step(person, numbered, order, histories[person]))
        for person, rng, shares in zip(people, rngs, ask(steps), strict=True):
            answering[person] = not np.isnan(shares).any()
            if answering[person]:
                answers[person, column] = chosen = rng.choice(width, p=shares)
                histories[person] += f"\n- {item.question} {item.options[chosen]}"
    return answers[answering]


def rebuilt(rows: pl.DataFrame, questions: Sequence[Question], count: int, seed: int) -> Answers:
    """A step that has no row has no answer."""
    replies = rows.select("item", "parsed", "truncated", "answer", "logprobs")

    def look_up(steps: Sequence[Step]) -> Floats:
        wanted = pl.DataFrame({"item": [step.item.id for step in steps]})
        matched = wanted.join(replies, on="item", how="left", maintain_order="left")
        return chances(matched, len(steps[0].order))

    return fill_in(questions, count, seed, look_up)


def as_codes(questions: Sequence[Question], answers: Answers) -> pl.DataFrame:
    """In the form of a reference, with a null for a skipped question."""
    columns = {
        question.id: [None if index == SKIPPED else question.codes[index] for index in column]
        for question, column in zip(questions, answers.T, strict=True)
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
