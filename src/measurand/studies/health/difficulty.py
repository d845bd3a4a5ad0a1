"""What several models' answers say of a benchmark's items, its keys, and the room it has left."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from measurand.analysis.estimates import each, estimate
from measurand.answers.comparing import same_answer
from measurand.core.phrases import counted, percent, points, some
from measurand.core.records import KEYED, Estimate, Finding, Item, Level
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import (
    ALPHA,
    Interval,
    bounded_mean,
    mean,
    mean_difference,
    mean_of_known,
)
from measurand.stats.paired import detectable_difference, holm, paired_p_value
from measurand.studies.health.answers import RunAnswers
from measurand.studies.health.review import Review

# A correlation over fewer runs is noise.
LEAST_RUNS = 5
SUSPECTS = "likely wrong keys"


def of_runs(
    items: Sequence[Item], runs: Sequence[RunAnswers], error_rate: float, seed: int
) -> Review:
    scores = np.array([run.scores for run in runs])
    shared = ~np.isnan(scores).any(axis=0)
    review = Review()
    review.add(wrong_keys(items, runs))
    review.findings += _mismatches(runs, int(shared.sum()))
    difficulty = 1 - mean_of_known(scores)
    review.columns["difficulty"] = _by_item(items, difficulty)
    if shared.sum() < 2:
        message = "Under two items have a score in every run. Use runs on the same items."
        review.findings.append(Finding("saturation", "undetermined", {}, message))
        return review
    complete, discrimination = scores[:, shared], np.full(len(items), np.nan)
    measured = {
        "difficulty": bounded_mean(difficulty[shared]),
        "solved_by_all": bounded_mean((complete > 0.5).all(axis=0)),
        "solved_by_none": bounded_mean((complete <= 0.5).all(axis=0)),
    }
    if len(runs) >= LEAST_RUNS:
        discrimination[shared] = item_rest_correlations(complete)
        review.columns["discrimination"] = _by_item(items, discrimination)
    known = discrimination[~np.isnan(discrimination)]
    measured["discrimination"] = mean(known, within=(-1, 1))
    measured["negative_discrimination_rate"] = bounded_mean(known < 0)
    review.estimates += each(measured, {})
    review.add(_saturation([run.name for run in runs], complete, error_rate, seed))
    return review


def _mismatches(runs: Sequence[RunAnswers], shared: int) -> Iterator[Finding]:
    counts = {run.name: int((~np.isnan(run.scores)).sum()) for run in runs}
    if shared < max(counts.values()):
        fewest = min(counts, key=counts.__getitem__)
        message = (
            f"Saturation and discrimination use the {counted(shared, 'item')} that every run has a "
            f"score for. One has {max(counts.values()):,}, and {fewest} has {counts[fewest]:,}."
        )
        yield Finding("items-differ", "warn", {}, message)
    for run in (run for run in runs if run.rekeyed):
        message = f"On {counted(run.rekeyed, 'item')} the run had another key. The task's is used."
        yield Finding("keys-differ", "warn", {"run": run.name}, message)


def _by_item(items: Sequence[Item], values: Floats) -> dict[str, float]:
    return {item.id: float(x) for item, x in zip(items, values, strict=True) if not np.isnan(x)}


def item_rest_correlations(scores: Floats) -> Floats:
    """Across the runs [runs, items]: of each item's score with the total of the other items."""
    centred = scores - scores.mean(axis=0)
    rest = centred.sum(axis=1, keepdims=True) - centred
    sizes = np.linalg.norm(centred, axis=0) * np.linalg.norm(rest, axis=0)
    return np.where(sizes > 1e-9, (centred * rest).sum(axis=0) / np.maximum(sizes, 1e-9), np.nan)


def _saturation(names: Sequence[str], scores: Floats, error_rate: float, seed: int) -> Review:
    order, n = np.argsort(-scores.mean(axis=1), kind="stable"), scores.shape[1]
    best, rng = bounded_mean(scores[order[0]]), np.random.default_rng(seed)
    low, value, high = (
        max(0.0, 1 - error_rate - (x or 0)) for x in (best.high, best.value, best.low)
    )
    review = Review([estimate("headroom", {}, Interval(value, low, high, n))])
    message = (
        f"The best run scores {percent(best)} on {counted(n, 'item')}. If {error_rate:.1%} of the "
        f"keys are wrong, that leaves {100 * value:.1f} points. "
    )
    if len(names) < 2:
        review.findings.append(
            Finding("saturation", "undetermined", {}, f"{message}Give more runs to compare.")
        )
        return review
    leads = scores[order[0]] - scores[order[1:]]
    # Two-sided tests against the best, which was picked as the best: so allow for every pair.
    p_values = holm(
        [
            *(paired_p_value(lead, rng=rng) or 0 for lead in leads),
            *[1.0] * ((len(names) - 1) * (len(names) - 2) // 2),
        ]
    )
    level_with = [names[i] for i, p in zip(order[1:], p_values, strict=False) if p >= ALPHA]
    smallest, gap = detectable_difference(leads[0]), mean_difference(leads[0])
    review.estimates += [
        estimate("top_gap", {}, gap),
        Estimate("detectable_difference", {}, smallest, None, None, n),
    ]
    message += f"It leads the next by {points(gap)}, and this many items can show "
    message += "no difference. " if smallest is None else f"{100 * smallest:.1f}. "
    level: Level = "pass"
    if smallest is None or value < smallest:
        level, message = "fail", f"{message}A better model could not be told from it."
    elif level_with:
        level = "warn"
        message = f"{message}There is room, but it cannot be told from {some(level_with)}."
    review.findings.append(Finding("saturation", level, {}, message.strip()))
    return review


def wrong_keys(items: Sequence[Item], runs: Sequence[RunAnswers]) -> Review:
    """Rank items by how far one other answer leads the key, in a vote weighted by skill."""
    chance, weights = np.array([1 / len(i.options) if i.options else 0.01 for i in items]), []
    for run in runs:
        known = ~np.isnan(run.scores)
        even, accuracy = chance[known].mean(), (run.scores[known].sum() + 0.5) / (known.sum() + 1)
        skilled = (mean_difference(run.scores[known] - chance[known]).low or 0) > 0
        # The log odds that its answer adds, if its errors were spread evenly.
        log_odds = np.log(accuracy / (1 - accuracy) * (1 - even) / even)
        weights.append(max(0.0, log_odds) if skilled else 0.0)
    if not sum(weights):
        message = "No run is clearly above chance, so their answers say nothing about the keys."
        return Review(findings=[Finding("wrong-keys", "undetermined", {}, message)])
    leads, rivals = dict[str, float](), {}
    for item in items:
        tally = Counter[str]()
        for run, weight in zip(runs, weights, strict=True):
            tally.update(
                {k: v * weight / sum(weights) for k, v in run.votes.get(item.id, {}).items()}
            )
        if item.right_answer is None or item.kind not in KEYED:
            continue
        right = [
            a
            for a in tally
            if (
                a == item.right_answer
                if item.options
                else any(same_answer(item.kind, a, key) for key in item.answers)
            )
        ]
        support = sum(tally.pop(answer) for answer in right)
        for rival, votes in tally.most_common(1):
            leads[item.id], rivals[item.id] = votes - support, rival
    ranked = [id_ for id_ in sorted(leads, key=lambda id_: -leads[id_]) if leads[id_] > 0]
    message = (
        f"On {counted(len(ranked), 'item')}, the {counted(int(np.count_nonzero(weights)), 'run')} "
        "above chance back another answer more than the key"
    )
    message += (
        f". Review these first: {some(ranked, 5)}. Many will be hard, and not wrong."
        if ranked
        else "."
    )
    finding = Finding("wrong-keys", "undetermined" if ranked else "pass", {}, message)
    return Review(
        [], [finding], {SUSPECTS: {id_: rivals[id_] for id_ in ranked}}, {"suspicion": leads}
    )
