"""How often the interval of `debias --marks` holds the accuracy that people would give.

With no argument, on simulated readers. With a table of responses that has `human_correct`, on
resamples of each model's rows, with all but some of the marks hidden.
"""

import argparse
import tempfile
from itertools import product

import numpy as np
import polars as pl

import measurand
from measurand.stats.misclassification import corrected_accuracy


def tried(truth, right, accepted, items, marks, rng):
    """Whether the interval covers, and whether the reader agreed with every mark."""
    is_marked = rng.permutation(len(right)) < marks
    interval = corrected_accuracy(accepted, np.where(is_marked, right, np.nan), items)
    return interval.low <= truth <= interval.high, (right == accepted)[is_marked].all()


def simulated(accuracy, missed, accepted, *, items, repeats, marks, draws):
    """`missed` is a share of right answers, and `accepted` of wrong ones. Repeats mostly agree."""
    rng, ids, outcomes = np.random.default_rng(0), np.arange(items).repeat(repeats), []
    for _ in range(draws):
        is_own = rng.random(len(ids)) < 0.3
        luck = np.where(is_own, rng.random((2, len(ids))), rng.random((2, items))[:, ids])
        right = luck[0] < accuracy
        verdicts = np.where(right, luck[1] >= missed, luck[1] < accepted)
        outcomes.append(tried(accuracy, right, verdicts, ids, marks, rng))
    return np.mean(outcomes, axis=0)


def on_simulations(draws):
    errors = ((0, 0), (0.01, 0.01), (0.03, 0), (0.15, 0.03), (0.3, 0.3))
    for accuracy, error, marks, repeats in product(
        (0.1, 0.7, 0.95), errors, (30, 100, 300), (1, 4)
    ):
        covered, agreed = simulated(
            accuracy, *error, items=1000, repeats=repeats, marks=marks, draws=draws
        )
        yield {
            "case": f"{accuracy} {error} x{repeats}",
            "marks": marks,
            "covered": covered,
            "all_agree": agreed,
        }


def on_labels(path, draws):
    rows, rng = pl.read_ndjson(path), np.random.default_rng(0)
    responses = rows.select("id", "model", "question", "response", answer="answers")
    with tempfile.TemporaryDirectory() as out:
        scores = measurand.score(responses, kind="text", out=out).observations()["score"]
    for (model,), part in rows.with_columns(scores).group_by("model", maintain_order=True):
        right, accepted = part["human_correct"].to_numpy() == 1, part["score"].to_numpy() == 1
        for marks in (30, 100, 300):
            resamples = rng.integers(part.height, size=(draws, part.height))
            ids = np.arange(part.height)
            outcomes = [
                tried(right.mean(), right[x], accepted[x], ids, marks, rng) for x in resamples
            ]
            covered, agreed = np.mean(outcomes, axis=0)
            yield {"case": model, "marks": marks, "covered": covered, "all_agree": agreed}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", nargs="?")
    parser.add_argument("--draws", type=int, default=500)
    options = parser.parse_args()
    cases = (
        on_labels(options.labelled, options.draws)
        if options.labelled
        else on_simulations(options.draws)
    )
    table = pl.DataFrame(list(cases))
    covered = pl.col("covered")
    print(table.sort("covered").head(5))
    print(table.select(cases=pl.len(), mean=covered.mean(), least=covered.min()))
    print("Where most samples show no error:")
    print(table.filter(pl.col("all_agree") > 0.5).select(cases=pl.len(), least=covered.min()))
