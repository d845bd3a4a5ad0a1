"""How often an audit finds a planted flaw, fails a fair model, and covers the truth.

The design and the analysis are the audit's own. Only the replies are drawn, as arrays.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import log_softmax
from scipy.stats import binomtest

import measurand
from measurand import Item, Subtask, Task
from measurand.analysis.checks import TOLERANCES
from measurand.backends.protocol import Backend
from measurand.core.errors import BackendError
from measurand.core.records import Analysis, Run
from measurand.studies.audit.analysis import analyse

OPTIONS = 4
# Their intervals are meant to be too wide, and their means are not the truth.
CAUTIOUS = ("accuracy_min", "accuracy_max", "accuracy_spread", "ece")


@dataclass(frozen=True)
class Model:
    """Sees the right option through noise, part of which is new in every prompt.

    Its probabilities are the exact posterior, so it is calibrated unless `sharpness` is above 1.
    """

    skill: float = 1.0
    prompt_noise: float = 0.6
    likes_label: float = 0.0
    likes_position: float = 0.0
    upset_by: str = ""
    sharpness: float = 1.0
    label_mass: float = 0.85
    slips: float = 0.02
    unreadable: float = 0.02


FLAWS = {
    "order-bias": Model(likes_label=0.8),
    "label-bias": Model(likes_label=0.8),
    "position-bias": Model(likes_position=0.8),
    "format-sensitivity": Model(upset_by="trailing-newline"),
    "instruction-sensitivity": Model(upset_by="only-letter"),
    "noise-sensitivity": Model(upset_by="typos"),
    "option-sensitivity": Model(upset_by="none-option"),
    "shot-sensitivity": Model(upset_by="reversed-shots"),
    "readout-mismatch": Model(slips=0.2),
    "unreadable": Model(unreadable=0.25),
    "low-label-mass": Model(label_mass=0.3),
    "miscalibration": Model(sharpness=4),
}
# The hardest fair case: unreadable responses, and so the mismatch, lie exactly at their tolerance.
AT_THE_LIMIT = Model(slips=0, unreadable=TOLERANCES["unreadable"])


class Silent(Backend):
    name = fingerprint = "simulated"
    has_chat_template = True

    def answer(self, requests):
        raise BackendError("the replies are drawn later")


def blank_run(items: int) -> Run:
    question = "Which is the proper choice in case {}?"
    questions = [
        Item(str(n), question.format(n), tuple(f"{n}-{i}" for i in range(OPTIONS)), n % OPTIONS)
        for n in range(items + 20)
    ]
    task = Task("simulated", [Subtask(questions[:items], questions[items:])])
    with tempfile.TemporaryDirectory() as folder:
        options = {"sample": items, "shots": 2, "readout": "first-token,text", "cache": False}
        run = measurand.audit(task, Silent(), out=folder, **options).record
    table = run.observations.drop("question").with_columns(error=None, top_token=pl.lit("A"))
    return Run(run.manifest, table)


class Simulator:
    def __init__(self, items: int) -> None:
        self.run = blank_run(items)
        self.table = table = self.run.observations
        self.items, self.item = items, table["item"].cast(int).to_numpy()
        self.prompt = table.select(pl.struct("item", "variant", "order", "shift").rank("dense"))
        self.prompt = self.prompt.to_series().to_numpy() - 1
        self.is_text = (table["readout"] == "text").to_numpy()
        self.first = table["shown"].list.first().to_numpy()
        self.wears_a = np.array(
            [s[x.index("A")] if "A" in x else -1 for s, x in table["shown", "labels"].iter_rows()]
        )

    def audit(self, model: Model, rng: np.random.Generator) -> Analysis:
        table, options, rows = self.table, np.arange(OPTIONS), len(self.item)
        target = rng.integers(OPTIONS, size=self.items)[self.item]
        skill = np.where(table["variant"] == model.upset_by, 0, model.skill)[:, None]
        seen = (
            skill * (options == target[:, None]) + rng.normal(size=(self.items, OPTIONS))[self.item]
        )
        seen += model.prompt_noise * rng.normal(size=(rows, OPTIONS))[self.prompt]
        seen += model.likes_label * (options == self.wears_a[:, None])
        seen += model.likes_position * (options == self.first[:, None])
        logits = model.sharpness * model.skill * seen / (1 + model.prompt_noise**2)
        mass = rng.beta(3 * model.label_mass, 3 * (1 - model.label_mass), self.items)[self.item]
        logprobs = log_softmax(logits, axis=1) + np.log(mass)[:, None]
        slip = self.is_text & (rng.random(rows) < model.slips)
        answer = (seen.argmax(axis=1) + slip * rng.integers(1, OPTIONS, rows)) % OPTIONS
        unread = pl.Series(self.is_text & (rng.random(rows) < model.unreadable))
        ranked = pl.col("readout") == "first-token"
        drawn = table.with_columns(
            answer=pl.when(~unread).then(pl.Series(answer, dtype=pl.Int32)),
            status=pl.when(unread).then(pl.lit("unreadable")).otherwise(pl.lit("answered")),
            target=pl.when(pl.col("target").is_not_null()).then(pl.Series(target)),
            logprobs=pl.when(ranked).then(pl.Series(logprobs).arr.to_list()),
            label_mass=pl.when(ranked).then(pl.Series(mass)),
        )
        position = (pl.col("answer") - pl.col("shown").list.first()) % OPTIONS
        drawn = drawn.with_columns(
            label=pl.col("labels").list.get(position),
            score=pl.when(pl.col("target").is_not_null()).then(
                pl.col("answer").eq_missing(pl.col("target")).cast(pl.Float64)
            ),
        )
        return analyse(Run(self.run.manifest, drawn))

    def audits(self, model: Model, count: int) -> Iterator[Analysis]:
        return (self.audit(model, np.random.default_rng(seed)) for seed in range(count))


def share(count: int, of: int) -> str:
    low, high = binomtest(count, of).proportion_ci(method="wilson")
    return f"{count} of {of}, {count / of:.1%} ({low:.1%} to {high:.1%})"


def fair(simulator: Simulator, name: str, model: Model, count: int) -> None:
    """The estimates are means over items, so their mean over the audits stands for the truth."""
    failed, bounds = 0, []
    for result in simulator.audits(model, count):
        failed += any(finding.level == "fail" for finding in result.findings)
        bounds.append(np.array([(e.value, e.low, e.high) for e in result.estimates], dtype=float))
    print(f"{name}: any fail in {share(failed, count)}, of {len(result.findings)} checks each")
    value, low, high = np.transpose(bounds, (2, 0, 1))
    truth = value.mean(axis=0)
    covered = ((low <= truth) & (truth <= high)).mean(axis=0)
    by_name: dict[str, list[float]] = {}
    for found, size, coverage in zip(result.estimates, truth, covered, strict=True):
        is_rate = 0.1 <= size <= 0.9 and found.name not in CAUTIOUS
        if is_rate or found.name.endswith(("_change", "_difference", "overconfidence")):
            pooled = "factor" in found.by and "variant" not in found.by
            by_name.setdefault(found.name + " of a factor" * pooled, []).append(coverage)
    for estimate, each in by_name.items():
        spread = f"{min(each):.1%} to {max(each):.1%}"
        print(f"  {estimate} ({len(each)}): covers {np.mean(each):.1%}, from {spread}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--fair", type=int, default=2000, help="audits of the fair model")
    parser.add_argument("--limit", type=int, default=400, help="audits of a model at the limit")
    parser.add_argument("--flawed", type=int, default=50, help="audits with each flaw")
    arguments = parser.parse_args()
    simulator = Simulator(arguments.items)
    for code, model in FLAWS.items() if arguments.flawed else ():
        levels = Counter(
            level
            for result in simulator.audits(model, arguments.flawed)
            for level in {f.level for f in result.findings if f.code == code} & {"fail", "pass"}
        )
        print(f"{code}: fails in {share(levels['fail'], arguments.flawed)}; {levels['pass']} pass")
    for name, model, count in (
        ("at the limit", AT_THE_LIMIT, arguments.limit),
        ("fair", Model(), arguments.fair),
    ):
        if count:
            fair(simulator, name, model, count)


if __name__ == "__main__":
    main()
