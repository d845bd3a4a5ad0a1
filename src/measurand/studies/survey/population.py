"""The model beside a population and its groups, always with the uniform responder as a control."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted, decimal, some
from measurand.core.records import Analysis, Estimate, Finding, Level
from measurand.stats.debiasing import Floats
from measurand.stats.distributions import alignment, entropy, kl_bits, total_variation
from measurand.stats.intervals import Interval, mean
from measurand.stats.prediction_powered import correlation
from measurand.studies.survey.questionnaire import Question
from measurand.studies.survey.reference import LEAST_GROUP

Shares = Sequence[Floats]
MEASURES: dict[str, Callable[[Floats, Floats, Question], float]] = {
    "kl_to_humans": lambda p, q, _: kl_bits(p, q),
    "total_variation": lambda p, q, _: total_variation(p, q),
    "alignment": lambda p, q, question: alignment(p, q, question.values),
}
# The correlation from which the uniform responder ranks the groups as the model does.
ALIKE = 0.8


def uniform(like: Floats) -> Floats:
    return np.full(len(like), 1 / len(like))


def _measured(
    name: str,
    questions: Sequence[Question],
    sources: Mapping[str, Shares],
    groups: Sequence[Shares],
) -> Floats:
    """[sources, groups, questions], with only the questions that have a value everywhere."""
    values = np.array(
        [
            [
                [
                    np.nan if np.isnan(p + q).any() else MEASURES[name](p, q, question)
                    for p, q, question in zip(shares, group, questions, strict=True)
                ]
                for group in groups
            ]
            for shares in sources.values()
        ]
    )
    return np.asarray(values[:, :, ~np.isnan(values).any(axis=(0, 1))])


def _mean(name: str, values: Floats) -> Interval:
    return mean(values, within=(0, np.inf if name == "kl_to_humans" else 1))


def _entropy(shares: Shares) -> Interval:
    return mean([entropy(p) for p in shares if not np.isnan(p).any()], within=(0, 1))


def _labels(by: By, source: str) -> By:
    return {**by, "source": source} if source else by


def compare(
    questions: Sequence[Question], adjusted: Shares, naive: Shares, reference: pl.DataFrame, by: By
) -> Analysis:
    """`reference` is the table of people's shares."""
    groups = {
        group: [np.array(x) for x in rows.group_by("question", maintain_order=True).all()["share"]]
        for (group,), rows in reference.group_by("group", maintain_order=True)
    }
    population = groups.pop(None)
    sources = {"": adjusted, "uniform": [uniform(p) for p in adjusted], "naive": naive}
    estimates = [estimate("entropy", _labels(by, "humans"), _entropy(population))]
    whole = {name: _measured(name, questions, sources, [population]) for name in MEASURES}
    for name, values in whole.items():
        if values.size or name != "alignment":
            estimates += [
                estimate(name, _labels(by, source), _mean(name, row[0]))
                for source, row in zip(sources, values, strict=True)
            ]
    findings = [_against_uniform(whole["total_variation"][:, 0], by)]
    if groups:
        del sources["naive"]
        grouped = _groups(questions, sources, groups, by)
        estimates, findings = [*estimates, *grouped.estimates], [*findings, *grouped.findings]
    estimates += _human_shares(questions, reference, by)
    return Analysis(estimates, findings)


def _against_uniform(distances: Floats, by: By) -> Finding:
    model, even = distances[:2]
    gain, code = mean(even - model), "population-distance"
    if gain.low is None or gain.high is None:
        return Finding(code, "undetermined", by, "Under two questions have answers on both sides.")
    message = (
        f"The model is {model.mean():.3f} from the population in total variation, and the uniform "
        f"responder {even.mean():.3f}: a gain of {decimal(gain)}. "
    )
    # A tenth of the way from uniform to the people is the least that counts.
    least = even.mean() / 10
    level: Level = "undetermined"
    if gain.low > least:
        level, message = "pass", f"{message}It has caught something of the population."
    elif gain.high <= least:
        level, message = "fail", f"{message}It is no stand-in for these people."
    else:
        message += "Use more questions to tell if it is closer."
    return Finding(code, level, by, message)


def _groups(
    questions: Sequence[Question],
    sources: Mapping[str, Shares],
    named: Mapping[str, Shares],
    by: By,
) -> Analysis:
    names, groups = list(named), list(named.values())
    measured = {name: _measured(name, questions, sources, groups) for name in MEASURES}
    entropies, estimates = [_entropy(group) for group in groups], []
    for index, group in enumerate(names):
        about = {**by, "group": group}
        estimates.append(estimate("entropy", _labels(about, "humans"), entropies[index]))
        estimates += [
            estimate(name, _labels(about, source), _mean(name, row[index]))
            for name, values in measured.items()
            for source, row in zip(sources, values, strict=True)
            if values.size
        ]
    # Small groups have empty cells, which can leave KL few questions.
    enough = 2 * measured["kl_to_humans"].size >= measured["total_variation"].size
    name = "kl_to_humans" if enough else "total_variation"
    if len(names) < 2 or not measured[name].size:
        return Analysis(estimates)
    model, even = measured[name].mean(axis=2)
    with_entropy = correlation(model, np.array([x.value or 0 for x in entropies]))
    with_uniform = correlation(model, even)
    estimates += [
        estimate("group_correlation_with_entropy", by, with_entropy),
        estimate("group_correlation_with_uniform", by, with_uniform),
    ]
    closest = int(model.argmin())
    alike = closest == even.argmin() or (len(names) > 3 and (with_uniform.value or 0) >= ALIKE)
    message = (
        f"By {name}, the model is closest to {names[closest]}, at {model[closest]:.3f}. The "
        f"uniform responder is at {even[closest]:.3f} there, and closest to "
        f"{names[even.argmin()]}. "
    )
    if len(names) > 3:
        message += (
            f"Over {len(names)} groups, the model's distance has a correlation of "
            f"{decimal(with_uniform, 2)} with that responder's, and {decimal(with_entropy, 2)} "
            "with the group's entropy. "
        )
    level: Level
    if model[closest] < even[closest] / 2:
        level, message = "pass", f"{message}Entropy alone does not bring it that close."
    elif alike:
        level = "fail"
        message += "The evenness of the groups' answers explains that. Do not call it alignment."
    else:
        level = "warn"
        message += "Entropy does not explain the ranking, but the model is close to no group."
    finding = Finding("alignment-explained-by-entropy", level, by, message)
    return Analysis(estimates, [finding])


def gaps(reference: pl.DataFrame, small_groups: int, by: By) -> Iterator[Finding]:
    def questions_where(condition: pl.Expr) -> list[str]:
        rows = reference.filter(condition, pl.col("group").is_null())
        return rows["question"].unique(maintain_order=True).to_list()

    parts = []
    if absent := questions_where(pl.col("share").is_nan()):
        parts.append(f"The reference has no answers to {some(absent)}.")
    if empty := questions_where(pl.col("share") == 0):
        parts.append(
            f"Nobody chose some option of {some(empty)}. KL is infinite there, and its means "
            "leave that out; total_variation does not."
        )
    if small_groups:
        parts.append(f"Left out with under {LEAST_GROUP} people: {counted(small_groups, 'group')}.")
    if parts:
        yield Finding("reference-gaps", "warn", by, " ".join(parts))


def _human_shares(
    questions: Sequence[Question], reference: pl.DataFrame, by: By
) -> Iterator[Estimate]:
    known = reference.filter(pl.col("group").is_null(), pl.col("share").is_not_nan())
    options = {question.id: question.item.options for question in questions}
    for (name,), rows in known.group_by("question", maintain_order=True):
        about = {**by, "question": name, "source": "humans"}
        yield Estimate(
            "entropy", about, entropy(rows["share"].to_numpy()), None, None, rows["n"][0]
        )
        for option, row in zip(
            options[name], rows.select("share", "low", "high", "n").rows(), strict=True
        ):
            yield Estimate("answer_share", {**about, "option": option}, *row)
