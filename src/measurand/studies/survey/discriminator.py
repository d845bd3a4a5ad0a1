"""Can a classifier tell the model's questionnaires from people's?"""

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted, percent
from measurand.core.records import Estimate, Finding, Level
from measurand.stats.intervals import Interval, bounded_mean
from measurand.studies.survey.skip_rules import SKIPPED, Answers

FOLDS, DRAWS = 5, 2
LEAST = 20
# How far above chance the classifier may be.
TOLERANCE = 0.05


def discriminate(
    synthetic: Answers, people: pl.DataFrame, by: By, seed: int
) -> tuple[list[Estimate], Finding]:
    answers, weights, clusters = (people[x].to_numpy() for x in ("answers", "weight", "household"))
    count, households = len(synthetic), len(np.unique(clusters))
    if min(count, households // 2) < LEAST:
        message = (
            f"A classifier needs {LEAST} whole questionnaires from the model and {2 * LEAST} from "
            f"people. There are {count:,} and {households:,}."
        )
        return [], Finding("distinguishable", "undetermined", by, message)
    # A question that hangs on one that the file lacks would count as skipped by everyone.
    kept = (answers != SKIPPED).any(axis=0)
    rng, right = np.random.default_rng(seed), list[list[float]]()

    def draw(among: Answers) -> Answers:
        return rng.choice(among, count, p=weights[among] / weights[among].sum())

    for _ in range(DRAWS):
        half = np.isin(clusters, rng.permutation(np.unique(clusters))[: households // 2])
        drawn = draw(np.arange(len(answers)))
        one, other = draw(np.flatnonzero(half)), draw(np.flatnonzero(~half))
        pairs = [
            (synthetic, answers[drawn], np.append(-1 - np.arange(count), clusters[drawn])),
            (answers[one], answers[other], clusters[np.append(one, other)]),
        ]
        right.append([_accuracy(np.vstack([a, b])[:, kept], units, rng) for a, b, units in pairs])
    model, control = (_interval(float(x), 2 * count) for x in np.mean(right, axis=0))
    message = (
        f"A classifier tells {counted(count, 'synthetic respondent')} from people {percent(model)} "
        f"of the time, and people from people {percent(control)}. "
    )
    level: Level = "undetermined"
    if (model.low or 0) > max(0.5, control.value or 0) + TOLERANCE:
        level, message = "fail", f"{message}Do not use them in place of people."
    elif (model.high or 1) <= 0.5 + TOLERANCE:
        level, message = "pass", f"{message}That is within {100 * TOLERANCE:g} points of chance."
    else:
        message += "Use more --respondents to tell if that is chance."
    name = "discriminator_accuracy"
    estimates = [estimate(name, by, model), estimate(name, {**by, "source": "humans"}, control)]
    return estimates, Finding("distinguishable", level, by, message)


def _interval(accuracy: float, n: int) -> Interval:
    wilson = bounded_mean(np.arange(n) < round(accuracy * n))
    return Interval(accuracy, min(wilson.low or 0, accuracy), max(wilson.high or 1, accuracy), n)


def _accuracy(answers: Answers, units: Answers, rng: np.random.Generator) -> float:
    """The first half is one source. A unit's rows stay on one side of each split."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

    source, seed = np.arange(len(answers)) >= len(answers) / 2, int(rng.integers(2**31))
    trees = HistGradientBoostingClassifier(
        max_iter=50, max_depth=4, min_samples_leaf=5, early_stopping=False, random_state=seed
    )
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed)
    return float(
        (cross_val_predict(trees, answers, source, groups=units, cv=folds) == source).mean()
    )
