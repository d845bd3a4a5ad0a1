"""A table's rows as prompts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from measurand.core.errors import UsageError
from measurand.core.records import Item
from measurand.prompts.render import Turn
from measurand.readouts.probability import OPENING, Probability
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.questions import Questioner, listing
from measurand.studies.risk.problem import Problem

# The readouts in which the model writes, with their budgets.
WRITTEN = {"number": 32, "reasoning": 512}
DIGITS = 4
_NUMBER = "How likely is it that the answer is yes?"
_ASKED = {
    "number": f"{_NUMBER} Give only a probability from 0 to 1.\nProbability:",
    "reasoning": f'{_NUMBER} Reason briefly, and end with a line of "Probability:" and a number '
    "from 0 to 1.\nReasoning:",
}


def _records(problem: Problem, rows: Sequence[int]) -> list[str]:
    names, question = problem.texts.columns, problem.wording.question
    return [
        "".join(f"- {name}: {text}\n" for name, text in zip(names, row, strict=True))
        + f"Question: {question}\n"
        for row in problem.texts[list(rows)].iter_rows()
    ]


def trials(
    model: Model,
    problem: Problem,
    rows: Sequence[int],
    examples: Sequence[tuple[str, bool]],
    readout: str | None,
    orders: int,
) -> Iterator[Trial]:
    """`examples` come from `solved`. All rows share them, and a row's orders share the row."""
    if orders not in (1, 2):
        raise UsageError("--orders is 1 or 2: the outcome has two options.")
    readout = model.choose_readout(readout, list(WRITTEN))
    wording, questioner = problem.wording, _questioner(model, readout)
    blank = Item("", "", () if readout in WRITTEN else (wording.no, wording.yes))
    shots: list[Turn]
    endings: dict[tuple[int, ...], str]
    if blank.options:
        # Shots keep one order, so that both of a row's prompts share them.
        shots = [(f"{text}{listing(blank, (0, 1))}\nAnswer:", "AB"[yes]) for text, yes in examples]
        endings = {o: f"{listing(blank, o)}\nAnswer:" for o in ((0, 1), (1, 0))[:orders]}
        told = []
    else:
        # An outcome is no probability: shown as one, it would teach the model to write 0 or 1.
        shots, endings = [], {(): _ASKED[readout]}
        told = [f"{text}Known answer: {'yes' if yes else 'no'}" for text, yes in examples]
    opening = "\n\n".join(filter(None, [wording.context, *told]))
    for row, record in zip(rows, _records(problem, rows), strict=True):
        label = problem.labels[row]
        item = replace(
            blank,
            id=str(problem.rows[row]),
            question=record.rstrip(),
            kind="choice" if blank.options else "number",
            target=None if np.isnan(label) or not blank.options else int(label),
            groups={} if problem.groups is None else {"group": problem.groups[row]},
        )
        for number, (order, ending) in enumerate(endings.items()):
            yield from questioner.trials(
                problem.name,
                item,
                record + ending,
                order,
                number=number,
                opening=opening,
                solved=shots,
            )


def solved(problem: Problem, rows: Sequence[int]) -> list[tuple[str, bool]]:
    return list(zip(_records(problem, rows), map(bool, problem.labels[list(rows)]), strict=True))


def _questioner(model: Model, readout: str) -> Questioner:
    def with_budget(tokens: int) -> Questioner:
        return model.questioner(lambda sampling, n: Probability(tokens, sampling, n, readout))

    if readout == "first-token":
        return model.questioner()
    budget = model.settings.max_tokens
    if readout == "number" and not budget:
        digits = with_budget(DIGITS)
        digits = replace(digits, variant=replace(digits.variant, prefill=OPENING))
        # Where a server cannot open the reply with "0.", the model writes the whole number.
        if not model.lack(digits.trials("", Item("", ""), "?", ())[0]):
            return digits
    return with_budget(budget or WRITTEN[readout])
