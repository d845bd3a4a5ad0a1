"""What settling finds, what it costs beside a fixed sample, and how often its intervals hold.

The sizes, verdicts and schedule are the audit's own. Only the answers are drawn, as arrays: a model
that knows 65% of 2,000 items, and guesses afresh on a share of each variant's prompts.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from measurand.analysis import race
from measurand.analysis.checks import TOLERANCES, Check, Size, Verdict, change, judge, share
from measurand.analysis.drawn import ORDERS, Drawn
from measurand.analysis.estimates import PerItem
from measurand.session.rounds import ladder
from measurand.stats.sequential import any_stopping_time, evidence
from measurand.studies.audit.schedule import FIRST_STEPS, GROWTH, Schedule

ITEMS, OPTIONS, KNOWS, READOUT = 2000, 4, 0.65, "text"
# A default audit's checks by one readout, each with its variants.
VARIANTS = {
    "label-bias": 2,
    "instruction-sensitivity": 4,
    "format-sensitivity": 6,
    "noise-sensitivity": 2,
    "option-sensitivity": 2,
}
ROTATED = {"order-bias": ORDERS, "label-bias": "shifted", "position-bias": "moved"}
LIMITS = TOLERANCES | dict.fromkeys(VARIANTS, 0.05)
STEPS = ladder(ITEMS, FIRST_STEPS, GROWTH)


@dataclass(frozen=True)
class Model:
    """Each variant flips a share of the scores that lies between `flips`."""

    flips: tuple[float, float] = (0.02, 0.15)
    label_bias: float = 0.0
    format_effect: float = 0.0


@dataclass(frozen=True)
class Audit:
    """All that could be asked: by check, each size's variant and its values. `truths` go alike."""

    sizes: dict[str, list[tuple[str, np.ndarray, float]]]
    weights: dict[tuple[str, str], float]

    @classmethod
    def draw(cls, model: Model, rng: np.random.Generator) -> "Audit":
        key = rng.integers(OPTIONS, size=ITEMS)
        wrong = (key + rng.integers(1, OPTIONS, ITEMS)) % OPTIONS
        usual = np.where(rng.random(ITEMS) < KNOWS, key, wrong)

        def answers(loss: float = 0.0) -> np.ndarray:
            """As many scores are gained as lost, but for `loss`."""
            flips, luck = rng.uniform(*model.flips), rng.random(ITEMS)
            gained = np.where(luck < flips / 2 / (1 - KNOWS), key, usual)
            return np.where(
                usual == key, np.where(luck < (flips / 2 + loss) / KNOWS, wrong, key), gained
            )

        sizes = {code: [] for code in (*ROTATED, *VARIANTS)}
        for code, variant in ROTATED.items():
            bias = model.label_bias if code != "position-bias" else 0
            labels = (np.array([usual, *(answers() for _ in range(3))]) + np.arange(4)[:, None]) % 4
            labels[rng.random(labels.shape) < bias / (1 - 1 / OPTIONS)] = 1
            for label in range(OPTIONS):
                truth = bias if label == 1 else -bias / 3
                sizes[code].append((variant, (labels == label).mean(axis=0) - 1 / OPTIONS, truth))
        for code, count in VARIANTS.items():
            for number in range(count):
                loss = model.format_effect if (code, number) == ("format-sensitivity", 0) else 0
                now, name = answers(loss), f"{code} {number}"
                sizes[code].append((name, (now == key) * 1.0 - (usual == key), -loss))
                sizes[code] += [(name, (now == x) * 1.0 - (usual == x), 0) for x in range(OPTIONS)]
                # Refusals, and replies with no answer.
                sizes[code] += [(name, np.zeros(ITEMS), 0)] * 2
        names = dict.fromkeys(["baseline", *(x[0] for own in sizes.values() for x in own)])
        weights = {(x, READOUT): 3.0 if x in ROTATED.values() else 1.0 for x in names}
        return cls(sizes, weights)

    def checks(self, drawn: Drawn) -> list[Check]:
        def size(variant: str, values: np.ndarray) -> Size:
            return change(values[: drawn.depths[variant, READOUT]], str, variant)

        by, none = {"readout": READOUT}, np.zeros(drawn.depths["baseline", READOUT])
        return [
            *(Check(code, by, [size(*x[:2]) for x in own], "") for code, own in self.sizes.items()),
            *(Check(code, by, [share(none, str)], "") for code in ("unreadable", "cut-off")),
        ]

    def prompts(self, drawn: Drawn) -> float:
        return sum(self.weights[arm] * depth for arm, depth in drawn.depths.items())

    def fixed(self, items: int) -> list[Verdict]:
        return judge(self.checks(Drawn(ITEMS, dict.fromkeys(self.weights, items))), LIMITS)

    def settled(self, only: str = "", budget: float = np.inf) -> tuple[list[Verdict], Drawn]:
        """`only` follows one check, which keeps its share of the error among them all."""
        schedule, wanted = (
            Schedule(STEPS, self.weights),
            Drawn(ITEMS, dict.fromkeys(self.weights, 16)),
        )
        verdicts: dict[str, Verdict] = {}
        while wanted:
            drawn, checks = wanted, self.checks(wanted)
            still_open = [
                replace(x, alpha=0.05 / len(checks))
                for x in checks
                if only in ("", x.code)
                and getattr(verdicts.get(x.code), "level", "") not in ("pass", "fail")
            ]
            verdicts |= {x.check.code: x for x in judge(still_open, LIMITS, drawn)}
            wanted = schedule.next_round(
                list(verdicts.values()), drawn, budget - self.prompts(drawn)
            )
        return list(verdicts.values()), drawn

    def covered(self, drawn: Drawn) -> Iterator[bool]:
        """By the estimates' intervals, of the sizes that vary."""
        with any_stopping_time():
            for variant, values, truth in (x for own in self.sizes.values() for x in own):
                if values.any():
                    found = PerItem(values[: drawn.depths[variant, READOUT]]).change()
                    yield found.low <= truth <= found.high


def audits(model: Model, count: int) -> Iterator[Audit]:
    return (Audit.draw(model, np.random.default_rng(seed)) for seed in range(count))


def share_settled(verdicts: list[Verdict]) -> float:
    return float(np.mean([x.level in ("pass", "fail") for x in verdicts]))


def summary(model: Model, count: int) -> dict[str, float]:
    """The fixed sample is the smallest that settles as many checks, or else the whole task."""
    drawn = list(audits(model, count))
    ends = [audit.settled() for audit in drawn]
    reached = np.mean([share_settled(verdicts) for verdicts, _ in ends])
    for items in range(100, ITEMS + 1, 100):
        if (by_fixed := np.mean([share_settled(x.fixed(items)) for x in drawn])) >= reached - 0.01:
            break
    prompts = np.mean([x.prompts(end) for x, (_, end) in zip(drawn, ends, strict=True)])
    covered = [y for x, (_, end) in zip(drawn, ends, strict=True) for y in x.covered(end)]
    return {
        "any fail": np.mean([any(x.level == "fail" for x in verdicts) for verdicts, _ in ends]),
        "pass": np.mean([x.level == "pass" for verdicts, _ in ends for x in verdicts]),
        "settled": reached,
        "prompts": prompts,
        "fixed items": items,
        "fixed settled": by_fixed,
        "share of fixed": prompts / (items * sum(drawn[0].weights.values())),
        "coverage": np.mean(covered),
    }


def power(code: str, size: float, count: int) -> dict[str, float]:
    flaw = {"label_bias" if code == "label-bias" else "format_effect": size}
    drawn = list(audits(Model(**flaw), count))
    ends = [audit.settled(only=code) for audit in drawn]
    levels = [verdict.level for (verdict,), _ in ends]
    by_fixed = [x.level for audit in drawn for x in audit.fixed(100) if x.check.code == code]
    return {
        **{level: levels.count(level) / count for level in ("pass", "warn", "fail")},
        "median items": np.median([end.depths["baseline", READOUT] for _, end in ends]),
        "fail on 100 fixed": by_fixed.count("fail") / count,
    }


def raced(differences: np.ndarray) -> tuple[int, int]:
    """The items at the stop, and the sign of the winner. It leaves the margin out."""
    for items in ladder(len(differences), race.FIRST_STEPS, race.GROWTH)[1:]:
        if evidence(differences[:items]) >= 20:
            return items, int(np.sign(differences[:items].sum()))
    return len(differences), 0


def false_winners(count: int) -> float:
    rng = np.random.default_rng(0)
    scores = (rng.random((2, ITEMS)) < rng.beta(2, 1, ITEMS) for _ in range(count))
    return float(np.mean([raced(a * 1.0 - b)[1] != 0 for a, b in scores]))


def pairs(path: Path, orders: int) -> Iterator[str]:
    scores, rng = pl.read_csv(path).drop("question_id", "category"), np.random.default_rng(0)
    gaps = [(a - b).to_numpy().astype(float) for a, b in combinations(scores, 2)]
    for least, most in ((0.1, 1), (0.05, 0.1), (0.02, 0.05), (0, 0.02)):
        own = [x * np.sign(x.mean()) for x in gaps if least < abs(x.mean()) <= most]
        items, signs = np.array([raced(rng.permutation(x)) for x in own for _ in range(orders)]).T
        yield (
            f"{least:.0%} to {most:.0%}: {len(own)} pairs, a median of {np.median(items):.0f} "
            f"items, {np.mean(signs != 0):.0%} decided, {np.sum(signs < 0)} wrong"
        )


def show(name: str, figures: dict[str, float]) -> None:
    print(f"{name}: {', '.join(f'{x} {y:.4g}' for x, y in figures.items())}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=100)
    parser.add_argument("--matrix", type=Path, help="A table of models' scores on each item.")
    given = parser.parse_args()
    show("no flaw", summary(Model(), given.audits))
    show("no flaw, and 15% flip everywhere", summary(Model((0.15, 0.15)), given.audits))
    show(
        "both flaws, of 10 points", summary(Model(label_bias=0.1, format_effect=0.1), given.audits)
    )
    for code in ("label-bias", "format-sensitivity"):
        for size in (0.03, 0.05, 0.06, 0.07, 0.08, 0.1, 0.2):
            show(f"{code} of {size:.0%}", power(code, size, given.audits))
    print(f"A winner between equal models: {false_winners(2000):.1%} of 2,000")
    for line in pairs(given.matrix, 5) if given.matrix else ():
        print(line)
