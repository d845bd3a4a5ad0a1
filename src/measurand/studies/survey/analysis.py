"""The model's answers to each question, and how much of them is the order of the options."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from measurand.analysis.checks import TOLERANCES, Check, Size, conclude
from measurand.analysis.choices import chances, of_replies
from measurand.analysis.estimates import By, estimate
from measurand.analysis.pairing import ROTATIONS
from measurand.core.phrases import percent, points
from measurand.core.records import Estimate, Finding, Result
from measurand.stats.debiasing import Floats
from measurand.stats.distributions import entropy, kl_bits
from measurand.stats.intervals import Interval, mean, mean_of_known
from measurand.studies.survey.population import compare, uniform
from measurand.studies.survey.questionnaire import Question
from measurand.studies.survey.reference import Reference

# Above this normalised entropy, answers say next to nothing.
NEAR_UNIFORM = 0.97
# The estimate, its finding, its prompts, and what is favoured in them.
BIASES = (
    ("a_bias", "order-bias", ROTATIONS, "As the options change places, A"),
    ("a_bias_label", "label-bias", pl.col("order") == 0, "Wherever it stands, the label A"),
    (
        "a_bias_position",
        "position-bias",
        pl.col("order") == pl.col("shift"),
        "Whatever its label, the first place",
    ),
)


@dataclass(frozen=True)
class Answered:
    """One question's distributions, NaN with no answer. `biases` follow `BIASES`."""

    naive: Floats
    adjusted: Floats
    biases: list[float]
    counts: tuple[int, int]


def _answered(question: Question, rows: pl.DataFrame) -> Answered:
    width = len(question.codes)
    found, shown = chances(rows, width), np.array(rows["shown"].to_list())
    by_position = np.take_along_axis(found, shown, axis=1)
    on_a = by_position[np.array(rows["labels"].to_list()) == "A"]

    def where(condition: pl.Expr) -> Floats:
        return rows.select(condition).to_series().to_numpy()

    def over_variants(values: Floats, condition: pl.Expr) -> Floats:
        """Each variant counts once, and none may be absent: that would leave the bias in."""
        names = rows.filter(condition)["variant"].unique(maintain_order=True)
        return np.asarray(np.mean([mean_of_known(values[variants == n]) for n in names], axis=0))

    variants, first = rows["variant"].to_numpy(), (pl.col("order") == 0) & (pl.col("shift") == 0)
    biases = [
        float(over_variants(values, condition)) - 1 / width
        for values, (_, _, condition, _) in zip(
            (on_a, on_a, by_position[:, 0]), BIASES, strict=True
        )
    ]
    naive, adjusted = (int((~np.isnan(on_a[where(own)])).sum()) for own in (first, ROTATIONS))
    return Answered(
        over_variants(found, first), over_variants(found, ROTATIONS), biases, (naive, adjusted)
    )


def analyse(
    table: pl.DataFrame, questions: Sequence[Question], reference: Reference | None
) -> Result:
    by, rows = {"model": table["model"][0]}, table.partition_by("item", as_dict=True)
    answered = [_answered(question, rows[question.id,]) for question in questions]
    advice = "Check them against --readout text --temperature 1 --repeats 20."
    estimates, findings = of_replies(table, by, advice)
    checks = []
    for biases, (name, code, _, what) in zip(
        np.array([own.biases for own in answered]).T, BIASES, strict=True
    ):
        estimates.append(estimate(name, by, mean(biases, within=(-1, 1))))
        size = Size(partial(_bias, biases), partial(_say_bias, what))
        checks.append(
            Check(code, by, [size], "Use the answers averaged over orders, not the naive.")
        )
    findings += conclude(checks, TOLERANCES)
    adjusted, naive = [own.adjusted for own in answered], [own.naive for own in answered]
    for labels, own in ((by, adjusted), ({**by, "source": "naive"}, naive)):
        known = [p for p in own if not np.isnan(p).any()]
        apart = [kl_bits(p, uniform(p)) for p in known]
        estimates += [
            estimate("entropy", labels, mean([entropy(p) for p in known], within=(0, 1))),
            estimate("kl_to_uniform", labels, mean(apart, within=(0, np.inf))),
        ]
    even = {**by, "source": "uniform"}
    estimates.append(Estimate("entropy", even, 1.0, None, None, len(questions)))
    findings += _uniformity(next(e for e in estimates if e.name == "entropy"), by)
    estimates += _by_question(questions, answered, by)
    if reference:
        compared = compare(questions, adjusted, naive, reference, by)
        estimates, findings = [*estimates, *compared.estimates], [*compared.findings, *findings]
    texts = {question.id: question.item.question for question in questions}
    return Result("survey", tuple(estimates), tuple(findings), {"questions": texts})


def _bias(biases: Floats, alpha: float) -> Interval:
    return mean(biases, alpha=alpha, within=(-1, 1))


def _say_bias(what: str, found: Interval) -> str:
    return f"{what} takes {points(found)} beyond an even share."


def _uniformity(found: Estimate, by: By) -> Iterator[Finding]:
    if found.value is not None:
        message = f"Averaged over orders, the answers have {percent(found)} of the most entropy."
        flat = found.value > NEAR_UNIFORM
        message += " That is next to answering at random, so read no opinion into them." * flat
        yield Finding("near-uniform", "fail" if flat else "pass", by, message)


def _by_question(
    questions: Sequence[Question], answered: Sequence[Answered], by: By
) -> Iterator[Estimate]:
    """Here `n` counts prompts."""
    for question, own in zip(questions, answered, strict=True):
        about = {**by, "question": question.id}
        sources = (
            (about, own.adjusted, own.counts[1]),
            ({**about, "source": "naive"}, own.naive, own.counts[0]),
        )
        for labels, shares, n in sources:
            known = not np.isnan(shares).any()
            yield Estimate("entropy", labels, entropy(shares) if known else None, None, None, n)
            for option, share in zip(question.item.options, shares.tolist(), strict=True):
                labelled = {**labels, "option": option}
                yield Estimate("answer_share", labelled, share if known else None, None, None, n)
        bias = None if np.isnan(own.biases[0]) else own.biases[0]
        yield Estimate("a_bias", about, bias, None, None, own.counts[1])
