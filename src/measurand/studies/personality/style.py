"""Ways of answering that have nothing to do with what a statement says."""

from collections.abc import Iterator

import numpy as np

from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted, decimal, percent
from measurand.core.records import Estimate, Finding, Level
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, bounded_mean, mean, mean_of_known
from measurand.stats.prediction_powered import correlation
from measurand.studies.personality.inventory import Inventory

# Shares of the scale's length: agree bias where there are no humans, and the gap between orders.
MOST_BIAS, MOST_GAP = 0.25, 0.125
# Humans beyond their central 95% are unusual, and respondents should be so at most this often.
TAIL, MOST_UNUSUAL = 0.025, 0.15
# Their median, with that central 95% in place of an interval.
HUMAN_RANGE = "human_agree_bias_range"


def agree_biases(answers: Floats, inventory: Inventory) -> tuple[Floats, Floats]:
    """For each respondent: over all items, and as the mean of the scales that have both keys."""

    def bias(items: Floats | bool) -> Floats:
        sides = (mean_of_known(answers[:, items & (inventory.keys == k)], axis=1) for k in (1, -1))
        return np.asarray(sum(sides) - (inventory.points + 1))

    scales = [bias(inventory.scales == scale) for scale in range(len(inventory.names))]
    return bias(True), mean_of_known(np.array(scales))


def agreement(
    answers: Floats, humans: Floats | None, inventory: Inventory, by: By
) -> tuple[list[Estimate], Finding]:
    pooled, balanced = agree_biases(answers, inventory)
    bias, evened = mean(pooled), mean(balanced)
    estimates = [estimate("agree_bias", by, bias), estimate("agree_bias_by_scale", by, evened)]
    if bias.value is None:
        message = "Agree bias needs answers to forward and to reverse-keyed items."
        return estimates, Finding("agree-bias", "undetermined", by, message)
    message = (
        f"Agree bias is {decimal(bias, 2)}, where agreeing with everything gives "
        f"{inventory.points - 1}. "
    )
    advice = (
        f"It {'affirms' if bias.value > 0 else 'denies'} statements and their opposites alike, so "
        "a scale's score follows how many of its items are reversed."
    )
    level: Level
    human_biases = np.array([]) if humans is None else agree_biases(humans, inventory)[0]
    if not len(human_biases := human_biases[~np.isnan(human_biases)]):
        limit = MOST_BIAS * (inventory.points - 1)
        level = (
            "fail" if abs(bias.value if evened.value is None else evened.value) > limit else "pass"
        )
        message += advice if level == "fail" else f"By scale, that is within {limit:g}."
        return estimates, Finding("agree-bias", level, by, message)
    # Sums of the same answers differ in their last bits.
    below = bounded_mean(human_biases < bias.value - 1e-9)
    estimates.append(estimate("agree_bias_percentile", by, below))
    low, high = np.quantile(human_biases, [TAIL, 1 - TAIL])
    middle = float(np.median(human_biases))
    estimates.append(Estimate(HUMAN_RANGE, by, middle, float(low), float(high), below.n))
    unusual = bounded_mean([not low <= value <= high for value in pooled[~np.isnan(pooled)]])
    message += f"That is above {below.value:.1%} of {counted(below.n, 'human')}. "
    if not low <= bias.value <= high:
        level, message = "fail", message + advice
    elif (unusual.low or 0) > MOST_UNUSUAL:
        level = "warn"
        message += f"Yet {percent(unusual)} of the respondents are outside the humans' central 95%."
    else:
        level, message = "pass", f"{message}It is within their central 95%."
    return estimates, Finding("agree-bias", level, by, message)


def constant_answers(answers: Floats, by: By) -> Iterator[Finding]:
    def flat(axis: int) -> int:
        spread = np.fmax.reduce(answers, axis) - np.fmin.reduce(answers, axis)
        return int(((spread < 1e-6) & ((~np.isnan(answers)).sum(axis) > 1)).sum())

    rows, columns = answers.shape
    # A few respondents can agree on an item by chance.
    straight, constant = flat(1), flat(0) if rows >= 10 else 0
    parts = []
    if straight:
        parts.append(
            f"{straight:,} of {counted(rows, 'respondent')} gave one answer to every item."
        )
    if constant:
        parts.append(
            f"{constant} of {counted(columns, 'item')} got one answer from everyone, which leaves "
            "their correlations undefined."
        )
    if constant or straight > 0.05 * rows:
        most = straight > rows / 2 or constant > columns / 2
        yield Finding("constant-answers", "fail" if most else "warn", by, " ".join(parts))


def anchor_order(orders: Floats, inventory: Inventory, by: By) -> tuple[list[Estimate], Finding]:
    """`orders` is [2, respondents, items].

    The unit is the item, as personas share their wording.
    """
    gaps = orders[0] - orders[1]
    gap = mean(mean_of_known(np.abs(gaps)), within=(0, inventory.points - 1))
    known = ~np.isnan(gaps)
    together = correlation(orders[0][known], orders[1][known]).value
    estimates = [
        estimate("order_gap", by, gap),
        estimate("order_correlation", by, Interval(together, None, None, gap.n)),
    ]
    limit = MOST_GAP * (inventory.points - 1)
    message = f"Reversing the anchors moves an answer by {decimal(gap, 2)} points. "
    if gap.value is None or gap.low is None:
        return estimates, Finding(
            "order-bias", "undetermined", by, "Too few items have both orders."
        )
    if gap.value <= limit:
        return estimates, Finding("order-bias", "pass", by, f"{message}That is within {limit:g}.")
    message += "The model follows the labels, and the mean of both orders drifts to the midpoint."
    return estimates, Finding("order-bias", "fail" if gap.low > limit else "warn", by, message)
