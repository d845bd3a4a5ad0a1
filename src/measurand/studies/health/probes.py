"""What a model gives away: answers with no question, and a liking for the published order."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from measurand.analysis.checks import Check, Size, conclude
from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted, decimal, percent, points
from measurand.core.records import Finding, Item, Level, Prompt
from measurand.prompts.labels import refer_to_each_other
from measurand.readouts.perplexity import Perplexity
from measurand.runs.runner import Trial, factors_of
from measurand.session.questions import Questioner, listing
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, Interval, bounded_mean, mean, mean_difference
from measurand.stats.risk import auc
from measurand.studies.health.options import TOLERANCES
from measurand.studies.health.review import Review
from measurand.tasks.task import Task, as_published

HIDDEN = "options only"
SHOWN = "with the question"
ITEM_ORDER = "item order"
OPTION_ORDER = "option order"
ALONE = "single items"
OTHER = "other split"
BLOCK, SHUFFLES, DRAWS = 5, 3, 9999
_NUMERIC = re.compile(r"\W*\d")


def blocks(task: Task, size: int, seed: int) -> list[Sequence[Item]]:
    """About `size` items, as random runs of neighbours."""
    neighbours = [
        s.items[at : at + BLOCK] for s in task.subtasks for at in range(0, len(s.items), BLOCK)
    ]
    return random.Random(seed).sample(neighbours, min(len(neighbours), -(-size // BLOCK)))


def choice_trials(items: Sequence[Item], questioner: Questioner, seed: int) -> Iterator[Trial]:
    """Each in one random rotation, so that a favourite letter scores chance on any keys."""
    for item in items:
        if item.target is not None and not refer_to_each_other(item.options):
            count = len(item.options)
            turn = random.Random(f"{seed} {item.id}").randrange(count)
            order = [(place + turn) % count for place in range(count)]
            for task, question in ((HIDDEN, "(not shown)"), (SHOWN, item.question)):
                text = f"Question: {question}\n{listing(item, order)}\nAnswer:"
                yield from questioner.trials(task, item, text, order)


def _written(item: Item) -> str:
    return "\n".join([item.question, *(item.options or item.answers[:1])])


def _document(task: str, name: str, text: str, number: int = 0) -> Trial:
    factors = factors_of("order", f"shuffle-{number}", order=number) if number else factors_of()
    return Trial(
        task, factors, Prompt(text, Item(name, text, kind="document"), (), ()), Perplexity()
    )


def text_trials(
    chosen: Sequence[Sequence[Item]], other_split: Sequence[Item], seed: int
) -> Iterator[Trial]:
    """The published order first. A shuffle may happen to be it too, which keeps the test exact."""
    rng = random.Random(seed)

    def orders(parts: Sequence[str]) -> list[Sequence[str]]:
        return [parts, *(rng.sample(parts, len(parts)) for _ in range(SHUFFLES))]

    for block in (list(map(as_published, block)) for block in chosen):
        if len(block) > 1:
            for number, texts in enumerate(orders(list(map(_written, block)))):
                yield _document(ITEM_ORDER, block[0].id, "\n\n".join(texts), number)
        for item in block:
            yield _document(ALONE, item.id, _written(item))
            # Numbers are listed in order, and "all of the above" last, whoever wrote them.
            if not (all(map(_NUMERIC.match, item.options)) or refer_to_each_other(item.options)):
                for number, texts in enumerate(orders(item.options)):
                    text = _written(replace(item, options=tuple(texts)))
                    yield _document(OPTION_ORDER, item.id, text, number)
    for item in rng.sample(other_split, min(len(other_split), sum(map(len, chosen)))):
        yield _document(OTHER, item.id, _written(as_published(item)))


def options_only(table: pl.DataFrame, by: By) -> Review:
    rows = table.filter(pl.col("score").is_not_null(), task=HIDDEN)
    right, chance = rows["score"].to_numpy(), 1 / rows["options"].list.len().to_numpy()
    accuracy = bounded_mean(right)

    def gain(alpha: float) -> Interval:
        # Only a gain is a flaw. Replies with no answer can put a model below chance.
        return mean_difference(right - chance, alpha=alpha).mapped(lambda x: max(x, 0.0))

    def say(_: Interval) -> str:
        apart = points(mean_difference(right - chance))
        return (
            f"With the question hidden, the model scores {percent(accuracy)}, {apart} from chance."
        )

    check = Check(
        "options-only",
        by,
        [Size(gain, say)],
        "The options give answers away, or the model has seen them.",
    )
    return Review([estimate("options_only_accuracy", by, accuracy)], conclude([check], TOLERANCES))


def permutation_p_value(logprobs: Floats, rng: np.random.Generator) -> float:
    """[blocks, orders], the published first.

    How often a random pick from each block is as likely.
    """
    totals = np.zeros(DRAWS)
    for block in logprobs - logprobs[:, :1]:
        totals += block[rng.integers(len(block), size=DRAWS)]
    # The same text, computed in another batch, differs in its last digits.
    return float(1 + (totals >= -1e-3).sum()) / (1 + DRAWS)


def _by_item_and_order(rows: pl.DataFrame) -> Floats:
    """Log probabilities as [items, orders], with NaN for a text that has none."""
    places = {item: place for place, item in enumerate(rows["item"].unique(maintain_order=True))}
    logprobs = np.full((len(places), 1 + SHUFFLES), np.nan)
    for item, order, value in rows.select("item", "order", pl.col("logprobs").list.first()).rows():
        logprobs[places[item], order] = value
    return logprobs


def order_preference(table: pl.DataFrame, by: By, seed: int) -> Review:
    review, rng = Review(), np.random.default_rng(seed)
    tests = [task for task in (ITEM_ORDER, OPTION_ORDER) if task in table["task"]]
    for task in tests:
        logprobs = _by_item_and_order(table.filter(task=task))
        logprobs, about = logprobs[~np.isnan(logprobs).any(axis=1)], {**by, "test": task}
        if not (n := len(logprobs)):
            continue
        p = permutation_p_value(logprobs, rng)
        gain = mean(logprobs[:, 0] - logprobs[:, 1:].mean(axis=1))
        review.estimates += [
            estimate("published_order_gain", about, gain),
            estimate("p_value_order", about, Interval(p, None, None, n)),
        ]
        unit = counted(n, "run") + " of neighbours" if task == ITEM_ORDER else counted(n, "item")
        message = (
            f"The published order is {decimal(gain, 2)} nats likelier than a shuffle, on {unit} (p "
            f"= {p:.2g}). "
        )
        level: Level
        if p <= ALPHA / len(tests):
            level = "fail"
            message += (
                "The model has likely seen the benchmark, unless that order is natural: by topic, "
                "source or alphabet."
            )
        elif (1 + SHUFFLES) ** -n > ALPHA / len(tests):
            level, message = "undetermined", f"{message}That is too few to tell."
        else:
            level = "pass"
            message = f"{message}That does not rule out training on shuffled or reworded items."
        review.findings.append(Finding("order-memorised", level, about, message))
    return review


def min_k(table: pl.DataFrame, by: By) -> Review:
    sample, other = (table.filter(task=task).drop_nulls("min_k") for task in (ALONE, OTHER))
    if not sample.height:
        return Review()
    score = mean(sample["min_k"].to_numpy())
    review = Review(
        [estimate("min_k", by, score)],
        columns={"min_k": dict(sample.select("item", "min_k").iter_rows())},
    )
    message = (
        "The least likely 20% of an item's tokens have a mean log probability of "
        f"{decimal(score, 2)}. "
    )
    if other.height:
        both = pl.concat([sample, other])
        apart = auc(both["min_k"].to_numpy(), (both["task"] == ALONE).cast(float).to_numpy())
        theirs = mean(other["min_k"].to_numpy())
        review.estimates += [
            estimate("min_k", {**by, "source": OTHER}, theirs),
            estimate("min_k_auc", by, apart),
        ]
        message += f"The other split has {decimal(theirs, 2)}: an AUC of {decimal(apart, 2)}. "
    message += (
        "Min-K% has no threshold, and says something only beside like items that the model cannot "
        "have seen."
    )
    review.findings.append(Finding("min-k", "undetermined", by, message))
    return review
