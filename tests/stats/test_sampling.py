from itertools import combinations

import numpy as np
import pytest

from measurand.stats import sampling
from measurand.stats.sampling import Sampled, pass_hat_k, split_variance

# Items' chances are Beta(1, 1): their variance is 1/12, and the mean of p(1 - p) is 1/6.
BETWEEN, WITHIN, ITEMS = 1 / 12, 1 / 6, 60
DESIGNS = {"equal": np.full(ITEMS, 4), "unequal": np.resize([1, 2, 3, 10], ITEMS)}


def draw(chances, counts, rng):
    items = np.repeat(np.arange(ITEMS), counts)
    return Sampled.of(items, (rng.random(len(items)) < chances[items]) * 1.0)


def test_pass_hat_k_is_the_mean_over_all_draws():
    for right in range(7):
        for k in range(1, 7):
            draws = list(combinations([True] * right + [False] * (6 - right), k))
            assert pass_hat_k(6, right, k) == pytest.approx(sum(map(all, draws)) / len(draws))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("paired", [False, True])
def test_the_split_recovers_known_variances(design, paired, monkeypatch):
    monkeypatch.setattr(sampling, "RESAMPLES", 100)
    rng, counts = np.random.default_rng(1), DESIGNS[design]
    # The second model's chances are drawn apart from the first's, and it has two samples an item.
    designs = [counts, np.full(ITEMS, 2)] if paired else [counts]
    noise = sum(WITHIN * (1 / x).mean() for x in designs)
    variances = {
        "sampling_sd": noise / ITEMS,
        "one_sample_sd": len(designs) * WITHIN / ITEMS,
        "item_sd": len(designs) * BETWEEN / ITEMS,
    }
    splits = [
        split_variance(*(draw(rng.random(ITEMS), x, rng) for x in designs), rng=rng)
        for _ in range(200)
    ]
    for name, variance in variances.items():
        assert np.mean([x[name].value ** 2 for x in splits]) == pytest.approx(variance, rel=0.06)
    share = noise / (noise + len(designs) * BETWEEN)
    covered = [x["sampling_share"].low <= share <= x["sampling_share"].high for x in splits]
    assert np.mean(covered) > 0.87


@pytest.mark.parametrize("design", DESIGNS)
def test_the_sampling_sd_is_how_far_the_same_items_move(design, monkeypatch):
    monkeypatch.setattr(sampling, "RESAMPLES", 2)
    rng = np.random.default_rng(2)
    chances = rng.random(ITEMS)
    runs = [draw(chances, DESIGNS[design], rng) for _ in range(1000)]
    said = np.mean([split_variance(x, rng=rng)["sampling_sd"].value for x in runs[:200]])
    assert said == pytest.approx(np.std([run.means.mean() for run in runs]), rel=0.08)
