"""The model's answers to each question, and how much of them is the order of the options."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from measurand.analysis.checks import TOLERANCES, Check, Size, conclude
from measurand.analysis.choices import USABLE, chances, of_replies
from measurand.analysis.estimates import By, estimate
from measurand.analysis.obstacles import incomplete
from measurand.analysis.pairing import ROTATIONS
from measurand.core.phrases import counted, percent, points, some
from measurand.core.records import Analysis, Estimate, Finding, Run
from measurand.stats.debiasing import Floats
from measurand.stats.distributions import entropy, kl_bits
from measurand.stats.intervals import ALPHA, Interval, mean, mean_of_known
from measurand.studies.survey.discriminator import discriminate
from measurand.studies.survey.population import compare, gaps, uniform
from measurand.studies.survey.questionnaire import Question, from_table
from measurand.studies.survey.respondents import ALONE, IN_SEQUENCE, as_codes, rebuilt

# Above this normalised entropy, answers say next to nothing.
NEAR_UNIFORM = 0.97
# By each estimate's name: its finding, and what is favoured.
BIASES = {
    "a_bias": ("order-bias", "As the options change places, A"),
    "a_bias_label": ("label-bias", "Wherever it stands, the label A"),
    "a_bias_position": ("position-bias", "Whatever its label, the first place"),
}


@dataclass(frozen=True)
class Answered:
    """One question's distributions and biases, NaN where undefined. The counts are of prompts."""

    naive: Floats
    adjusted: Floats
    biases: dict[str, float]
    naive_count: int
    adjusted_count: int
    is_balanced: bool


def analyse(run: Run) -> Analysis:
    questions, table = from_table(run.tables["questionnaire"]), run.observations.filter(task=ALONE)
    by, rows = {"model": table["model"][0]}, table.partition_by("item", as_dict=True)
    answered = [_answered(question, rows[question.id,]) for question in questions]
    advice = "Check them against --readout text --temperature 1 --repeats 20."
    estimates, findings = of_replies(table, by, advice)
    checks = []
    for name, (code, favoured) in BIASES.items():
        biases = partial(_mean_bias, [answer.biases[name] for answer in answered])
        estimates.append(estimate(name, by, biases(ALPHA)))
        size = Size(biases, partial(_say_bias, favoured))
        checks.append(
            Check(
                code,
                by,
                [size],
                "Use the answers averaged over orders, and not those of one order.",
            )
        )
    findings += [*conclude(checks, TOLERANCES), *_unbalanced(questions, answered, by)]
    adjusted, naive = [x.adjusted for x in answered], [x.naive for x in answered]
    for labels, distributions in ((by, adjusted), ({**by, "source": "naive"}, naive)):
        known = [p for p in distributions if not np.isnan(p).any()]
        apart = [kl_bits(p, uniform(p)) for p in known]
        estimates += [
            estimate("entropy", labels, mean([entropy(p) for p in known], within=(0, 1))),
            estimate("kl_to_uniform", labels, mean(apart, within=(0, np.inf))),
        ]
    even = {**by, "source": "uniform"}
    estimates.append(Estimate("entropy", even, 1.0, None, None, len(questions)))
    findings += _uniformity(next(e for e in estimates if e.name == "entropy"), by)
    estimates += _by_question(questions, answered, by)
    if (reference := run.tables.get("reference_shares")) is not None:
        compared = compare(questions, adjusted, naive, reference, by)
        estimates += compared.estimates
        left_out = gaps(reference, run.manifest["small_groups"], by)
        findings = [*compared.findings, *left_out, *findings]
    sequential = _of_respondents(run, questions, by)
    return Analysis(
        [*estimates, *sequential.estimates],
        [*findings, *sequential.findings],
        {"questions": {question.id: question.item.question for question in questions}},
        tables=sequential.tables,
    )


def _answered(question: Question, rows: pl.DataFrame) -> Answered:
    width, variants = len(question.codes), rows["variant"].to_numpy()
    by_option = chances(rows, width)
    by_position = np.take_along_axis(by_option, np.array(rows["shown"].to_list()), axis=1)
    on_a = by_position[np.array(rows["labels"].to_list()) == "A"]

    def over_variants(values: Floats, condition: pl.Expr) -> Floats:
        """Each variant counts once, and none may be absent: that would leave the bias in."""
        names = rows.filter(condition)["variant"].unique().sort()
        return np.asarray(np.mean([mean_of_known(values[variants == n]) for n in names], axis=0))

    def bias(values: Floats, condition: pl.Expr) -> float:
        return float(over_variants(values, condition)) - 1 / width

    order, shift = pl.col("order"), pl.col("shift")
    first = (order == 0) & (shift == 0)
    biases = dict.fromkeys(BIASES, np.nan) | {"a_bias_label": bias(on_a, order == 0)}
    # Unless every option stands first equally often, a liking for one would pass for a bias.
    if is_balanced := rows.filter(ROTATIONS)["order"].n_unique() % width == 0:
        biases["a_bias"] = bias(on_a, ROTATIONS)
        biases["a_bias_position"] = bias(by_position[:, 0], order == shift)
    naive, adjusted = over_variants(by_option, first), over_variants(by_option, ROTATIONS)
    naive_count, adjusted_count = (rows.filter(USABLE, x).height for x in (first, ROTATIONS))
    return Answered(naive, adjusted, biases, naive_count, adjusted_count, is_balanced)


def _mean_bias(biases: Sequence[float], alpha: float) -> Interval:
    return mean(biases, alpha=alpha, within=(-1, 1))


def _say_bias(favoured: str, bias: Interval) -> str:
    return f"{favoured} takes {points(bias)} beyond an even share."


def _unbalanced(
    questions: Sequence[Question], answered: Sequence[Answered], by: By
) -> Iterator[Finding]:
    if short := [q for q, x in zip(questions, answered, strict=True) if not x.is_balanced]:
        message = (
            f"--orders is too few to put each option in each place, for "
            f"{some([q.id for q in short])}. A liking for a place stays in those answers, and "
            "the checks of order and position leave them out. "
            f"Use --orders {max(len(q.codes) for q in short)} or more."
        )
        yield Finding("unbalanced-orders", "warn", by, message)


def _uniformity(mean_entropy: Estimate, by: By) -> Iterator[Finding]:
    if mean_entropy.value is None:
        return
    message = f"Averaged over orders, the answers have {percent(mean_entropy)} of the most entropy."
    if is_flat := mean_entropy.value > NEAR_UNIFORM:
        message += " That is next to answering at random, so read no opinion into them."
    yield Finding("near-uniform", "fail" if is_flat else "pass", by, message)


def _by_question(
    questions: Sequence[Question], answered: Sequence[Answered], by: By
) -> Iterator[Estimate]:
    """Here `n` counts prompts."""
    for question, answer in zip(questions, answered, strict=True):
        about = {**by, "question": question.id}
        sources = (
            (about, answer.adjusted, answer.adjusted_count),
            ({**about, "source": "naive"}, answer.naive, answer.naive_count),
        )
        for labels, shares, n in sources:
            known = not np.isnan(shares).any()
            yield Estimate("entropy", labels, entropy(shares) if known else None, None, None, n)
            for option, share in zip(question.item.options, shares.tolist(), strict=True):
                labelled = {**labels, "option": option}
                yield Estimate("answer_share", labelled, share if known else None, None, None, n)
        bias = None if np.isnan(answer.biases["a_bias"]) else answer.biases["a_bias"]
        yield Estimate("a_bias", about, bias, None, None, answer.adjusted_count)


def _of_respondents(run: Run, questions: Sequence[Question], by: By) -> Analysis:
    if not (count := run.manifest["given"]["respondents"]):
        return Analysis(())
    rows, seed = run.observations.filter(task=IN_SEQUENCE), run.manifest["seed"]
    answers = rebuilt(rows, questions, count, seed)
    if (people := run.tables.get("reference_answers")) is not None:
        estimates, finding = discriminate(answers, people, by, seed)
    else:
        message = "To test the respondents, give a --reference with a row for each person."
        estimates, finding = [], Finding("distinguishable", "undetermined", by, message)
    findings, lost = [finding], count - len(answers)
    message = f"{counted(lost, 'questionnaire')} met a question with no answer, and are left out"
    if errors := rows.sort("trial")["error"].drop_nulls().to_list():
        findings.append(incomplete(message, errors[0], {}))
    elif lost:
        findings.append(Finding("unanswered", "warn", {}, f"{message}."))
    return Analysis(estimates, findings, tables={"respondents": as_codes(questions, answers)})
