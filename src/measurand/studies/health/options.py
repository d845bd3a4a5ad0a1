"""Flaws in a multiple-choice benchmark's options, which need no model to find."""

from collections.abc import Sequence

import numpy as np

from measurand.analysis.checks import Check, change, conclude
from measurand.analysis.estimates import estimate
from measurand.core.phrases import points
from measurand.core.records import Estimate, Item
from measurand.prompts.labels import LETTERS, refer_to_each_other
from measurand.stats.intervals import Interval, bounded_mean
from measurand.studies.health.review import Review, flagged
from measurand.tasks.task import as_published

TOLERANCES = dict.fromkeys(("key-position", "key-length", "options-only"), 0.05)


def option_flaws(items: Sequence[Item]) -> Review:
    review, twice = Review(), {}
    for item in items:
        # Case counts: "Aa" and "AA" are two genotypes.
        texts = [" ".join(option.split()) for option in item.options]
        if repeated := [text for text in texts if texts.count(text) > 1]:
            twice[item.id] = repeated[0]
    review.add(
        flagged("identical-options", "identical_options_rate", items, twice, "list an option twice")
    )
    fixed = {i.id: " | ".join(i.options) for i in items if refer_to_each_other(i.options)}
    what = 'have an option such as "all of the above", so an audit keeps their order'
    review.add(flagged("order-bound-options", "order_bound_rate", items, fixed, what))
    if keyed := [item for item in items if item.target is not None]:
        # Where every item has the same options, such as no and yes, they are classes.
        classes = len({item.options for item in keyed}) == 1
        checks = [_positions(keyed, review, classes)]
        if not classes:
            checks.append(_lengths(keyed, review))
        review.findings += conclude(checks, TOLERANCES)
    return review


def _positions(items: Sequence[Item], review: Review, classes: bool) -> Check:
    targets = np.array([as_published(item).target for item in items])
    widths, sizes = np.array([len(item.options) for item in items]), []
    for place, label in enumerate(LETTERS[: widths.max()]):
        here, even, by = targets == place, (widths > place) / widths, {"position": str(place + 1)}
        review.estimates += [
            estimate("key_share", by, bounded_mean(here)),
            Estimate(
                "key_share", {**by, "source": "even"}, float(even.mean()), None, None, len(items)
            ),
        ]
        opening = f"The key is {label} in {here.mean():.1%} of the items, "

        def say(interval: Interval, opening: str = opening) -> str:
            return f"{opening}{points(interval)} from an even share."

        sizes.append(change(here - even, say))
    if classes:
        advice = "Judge scores against always giving the commonest answer, and not against chance."
    elif any(as_published(item) is not item for item in items):
        advice = (
            "That is as published. This task shuffles the options, and other harnesses may not."
        )
    else:
        advice = "A model's liking for a letter moves its score. Average over orders with an audit."
    return Check("key-position", {}, sizes, advice)


def _lengths(items: Sequence[Item], review: Review) -> Check:
    chance, sizes = np.array([1 / len(item.options) for item in items]), []
    for name, pick in (("longest", max), ("shortest", min)):
        right = []
        for item in items:
            lengths = [len(option.strip()) for option in item.options]
            right.append(
                (lengths[item.target or 0] == pick(lengths)) / lengths.count(pick(lengths))
            )
        review.estimates.append(estimate(f"{name}_option_accuracy", {}, bounded_mean(right)))
        opening = f"Picking the {name} option scores {np.mean(right):.1%}, "

        def say(interval: Interval, opening: str = opening) -> str:
            return f"{opening}{points(interval)} from chance."

        sizes.append(change(right - chance, say))
    review.estimates.append(
        Estimate("chance_accuracy", {}, float(chance.mean()), None, None, len(items))
    )
    advice = "Length hints at which option is right, so a score over chance may show no knowledge."
    return Check("key-length", {}, sizes, advice)
