"""A row as a prompt, and its replies as one probability."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from measurand.analysis.checks import TOLERANCES, Check, Size, conclude
from measurand.analysis.choices import USABLE, Asking, chances, listing
from measurand.analysis.estimates import By, each
from measurand.core.errors import UsageError
from measurand.core.phrases import points
from measurand.core.records import Estimate, Finding, Item
from measurand.prompts.render import Turn
from measurand.readouts.probability import OPENING
from measurand.runs.runner import Trial
from measurand.stats.debiasing import Floats
from measurand.stats.factors import Indices
from measurand.stats.intervals import mean, mean_of_known
from measurand.studies.risk.problem import Problem

# After the first token, the readouts in which the model writes, with their budgets.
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
    problem: Problem,
    rows: Sequence[int],
    examples: Sequence[tuple[str, bool]],
    asking: Asking,
    orders: int,
) -> Iterator[Trial]:
    """`examples` come from `solved`. All rows share them, and a row's orders share the row."""
    wording, readout = problem.wording, asking.readouts[0].name
    blank = Item("", "", () if readout in WRITTEN else (wording.no, wording.yes))
    shots: list[Turn]
    endings: dict[tuple[int, ...], str]
    if blank.options:
        # Shots keep one order, so that both of a row's prompts share them.
        shots = [(f"{text}{listing(blank, (0, 1))}\nAnswer:", "AB"[yes]) for text, yes in examples]
        endings = {o: f"{listing(blank, o)}\nAnswer:" for o in ((0, 1), (1, 0))[:orders]}
    else:
        # An outcome is no probability: shown as one, it would teach the model to write 0 or 1.
        shots, endings = [], {(): _ASKED[readout]}
    told = [f"{text}Known answer: {'yes' if yes else 'no'}" for text, yes in examples if not shots]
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
            yield from asking.trials(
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


def opened(asking: Asking) -> Asking:
    """With "0." in the model's mouth, for a number and no more."""
    readouts = [replace(readout, max_tokens=DIGITS) for readout in asking.readouts]  # type: ignore[type-var]
    return Asking(replace(asking.variant, prefill=OPENING), readouts)


def scores_by_order(table: pl.DataFrame) -> Floats:
    """[rows, orders], from observations as `trials` gave them. NaN where the model gave none."""
    if table["readout"][0] in WRITTEN:
        values = table.select(pl.when(USABLE).then(pl.col("parsed").cast(pl.Float64))).to_numpy()
    else:
        values = chances(table, 2)[:, 1]
    return mean_of_known(
        values.reshape(-1, table["order"].n_unique(), table["repeat"].n_unique()), 2
    )


def choose_rows(
    problem: Problem, limit: int | None, sample: int | None, shots: int, seed: int
) -> tuple[Indices, list[int]]:
    """The rows to score, and other rows as shots. A larger sample holds a smaller one."""
    count, known = len(problem.labels), ~np.isnan(problem.labels)
    shuffled = np.random.default_rng(seed).permutation(count)
    order = np.arange(count) if limit else shuffled
    wanted = np.isin(shuffled, order[: limit or sample])
    # From the rows that are not wanted, as far as those go.
    spare = np.append(shuffled[~wanted & known[shuffled]][::-1], shuffled[wanted & known[shuffled]])
    if shots > known.sum() or shots >= count:
        raise UsageError(
            f"--shots {shots} needs more rows with an outcome than the {known.sum():,} here."
        )
    return np.sort(order[~np.isin(order, spare[:shots])][: limit or sample]), spare[:shots].tolist()


def order_effect(by_order: Floats, by: By) -> tuple[list[Estimate], list[Finding]]:
    if by_order.shape[1] < 2:
        return [], []
    moves = by_order[:, 1] - by_order[:, 0]
    moves = moves[~np.isnan(moves)]
    gap, shift = mean(np.abs(moves), within=(0, 1)), mean(moves, within=(-1, 1))
    size = Size(
        lambda alpha: mean(np.abs(moves), alpha=alpha, within=(0, 1)),
        lambda found: f"A row's score differs by {points(found)} between the two orders.",
    )
    advice = "The scores are the mean of both. Expect one order alone to give others."
    context = f"Putting yes first moves it by {points(shift)}." if len(moves) else ""
    findings = conclude([Check("order-bias", by, [size], advice, context)], TOLERANCES)
    return list(each({"order_gap": gap, "order_shift": shift}, by)), findings
