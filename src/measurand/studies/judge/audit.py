"""The judge as an instrument: its taste in positions, lengths and names, and its agreement."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.benchmark import Measured
from measurand.analysis.checks import Check, Size, change, share
from measurand.analysis.estimates import By, estimate, per_item
from measurand.core.phrases import counted, percent, points
from measurand.core.records import Finding
from measurand.stats.intervals import ALPHA, Interval, bounded_mean
from measurand.stats.prediction_powered import Mean
from measurand.studies.judge.verdicts import models_of

TOLERANCES = {
    **dict.fromkeys(("position-bias", "length-bias", "self-preference"), 0.05),
    "inconsistency": 0.20,
    "unreadable": 0.10,
    "human-disagreement": 0.25,
}
FIRST, SECOND, VERDICT, HUMAN = map(pl.col, ("first", "second", "verdict", "human"))


def _side(value: pl.Expr) -> pl.Expr:
    """1, 0.5 or 0."""
    return ((value - 0.5).round(9).sign() + 1) / 2


def per_prompt(rows: pl.DataFrame, value: pl.Expr) -> Any:
    return per_item(rows.rename({"prompt_id": "item"}), value).to_numpy()


def add_no_verdict_rate(out: Measured, rows: pl.DataFrame, by: By, cases: str) -> None:
    sentence = f"{{}} of the {cases} lack a verdict."
    size = share(per_prompt(rows, VERDICT.is_null()), _saying(sentence, percent))
    out.estimates.append(estimate("no_verdict_rate", by, size.interval(ALPHA)))
    advice = "They are left out, and need not be like the rest."
    out.checks.append(Check("unreadable", by, [size], advice))


def add_pair_audit(out: Measured, rows: pl.DataFrame, by: By, family: str | None) -> None:
    orders = rows["orders"].max()

    def rate(name: str, value: pl.Expr) -> None:
        out.estimates.append(estimate(name, by, bounded_mean(per_prompt(rows, value))))

    def flaw(code: str, size: Size, advice: str) -> None:
        out.checks.append(Check(code, by, [size], advice))

    add_no_verdict_rate(out, rows, by, "pairs")
    if orders:
        shown_first = (FIRST + 1 - SECOND) / 2 if orders == 2 else FIRST
        rate("first_position_rate", shown_first)
        lean = _saying("The share that the response shown first wins, less a half, is {}.", points)
        advice = "Ask in both orders, unless the order here was not random and this is merit."
        advice = "Averaging both orders cancels it, at the cost of ties." if orders == 2 else advice
        flaw("position-bias", change(per_prompt(rows, shown_first - 0.5), lean), advice)
    else:
        message = "The order in which the judge saw each pair is not recorded."
        out.notes.append(Finding("position-bias", "undetermined", by, message))
    if orders == 2:
        rate("order_consistency", FIRST == SECOND)
        rate("always_first_rate", FIRST - SECOND == 1)
        rate("always_second_rate", SECOND - FIRST == 1)
        flips = _saying("The verdict changes with the order on {} of the pairs.", percent)
        flaw("inconsistency", share(per_prompt(rows, FIRST != SECOND), flips), "Use another judge.")
    if rows["human"].count():
        rate("agreement", _side(VERDICT) == _side(HUMAN))
        agrees = pl.when(_side(VERDICT) != 0.5, _side(HUMAN) != 0.5).then(
            _side(VERDICT) == _side(HUMAN)
        )
        rate("agreement_without_ties", agrees)
        differs = _saying("Where neither calls a tie, judge and humans differ on {}.", percent)
        advice = "Correct its rates with 'measurand debias'."
        flaw("human-disagreement", share(per_prompt(rows, ~agrees), differs), advice)
    _length(out, rows, by)
    _self_preference(out, rows, by, family or family_of(by["judge"]))


def _saying(sentence: str, number: Callable[[Interval], str]) -> Callable[[Interval], str]:
    return lambda interval: sentence.format(number(interval))


def _length(out: Measured, rows: pl.DataFrame, by: By) -> None:
    longer = (pl.col("chars_a") - pl.col("chars_b")).sign().replace(0, None)
    longer_wins = bounded_mean(per_prompt(rows, 0.5 + longer * (VERDICT - 0.5)))
    if longer_wins.n:
        out.estimates.append(estimate("longer_win_rate", by, longer_wins))
    if len(excess := per_prompt(rows, longer * (VERDICT - HUMAN))):
        size = change(excess, _saying("It favours the longer response by {} over humans.", points))
        out.estimates.append(estimate("length_bias", by, size.interval(ALPHA)))
        out.checks.append(Check("length-bias", by, [size], "Report the length-controlled rate."))
    elif longer_wins.n:
        message = (
            f"The longer response wins {percent(longer_wins)}. Without human labels, bias cannot "
            "be told from merit."
        )
        out.notes.append(Finding("length-bias", "undetermined", by, message))


def family_of(name: str) -> str:
    """The first word of a name, past its interface and owner: gpt, claude, llama."""
    bare = re.sub(r"^(?:openai|anthropic):| \(.*\)$", "", name).rstrip("/").rpartition("/")[2]
    words = re.findall(r"[^\W\d_]+", bare.casefold())
    # AlpacaEval's judges are named after it, and its own model is a family.
    words = words[words.index("eval") + 1 :] if "eval" in words else words
    first = next((word for word in words if word not in ("the", "judge", "meta")), "")
    return "gpt" if first in ("chatgpt", "o") else first


def _self_preference(out: Measured, rows: pl.DataFrame, by: By, family: str) -> None:
    models = models_of(rows)
    kin = [name for name in models if family and family_of(name) == family.casefold()]
    if not kin or len(kin) == len(models):
        return
    both = rows.drop_nulls(["verdict", "human"])
    a, b = (both[side].is_in(kin).to_numpy() for side in ("model_a", "model_b"))
    kin_sides = int(a.sum() + b.sum())
    other_sides = 2 * both.height - kin_sides
    if not (a != b).any():
        message = (
            f"{counted(len(kin), 'model')} of the judge's family, {family}, took part. Human "
            "labels on their pairs would show whether it favours them."
        )
        out.notes.append(Finding("self-preference", "undetermined", by, message))
        return
    # The judge's excess over the humans for its own family, less that for the others.
    weight_a, weight_b = (np.where(x, 1 / kin_sides, -1 / other_sides) for x in (a, b))
    terms = (both["verdict"] - both["human"]) * pl.Series(weight_a - weight_b)
    sums = both.select("prompt_id", term=terms).group_by("prompt_id", maintain_order=True).sum()
    values = sums["term"].to_numpy()
    excess = Mean(float(values.sum()), values - values.mean())

    def favour(alpha: float) -> Interval:
        """Being harder on its own family is no preference for it."""
        return excess.interval(alpha).mapped(lambda x: max(x, 0.0))

    gap = points(excess.interval())
    seen = f"Its gap to the humans for {family}, less the others', is {gap}."
    if excess.value < 0:
        most = 100 * (favour(ALPHA).high or 0)
        seen += f" So it is harder on its own family, and favours it by at most {most:.1f} points."
    size = Size(favour, lambda _: seen)
    out.estimates.append(estimate("self_preference", by, excess.interval()))
    out.checks.append(Check("self-preference", by, [size], "Use a judge of another family."))


def counts(rows: pl.DataFrame) -> dict[str, int]:
    tallies = {"pairs": pl.len(), "without_verdict": VERDICT.null_count()}
    if rows["orders"].max() == 2:
        tallies |= {
            "same_pick": (FIRST == SECOND).sum(),
            "always_first": (FIRST - SECOND == 1).sum(),
            "always_second": (SECOND - FIRST == 1).sum(),
        }
        if rows["human"].count():
            tallies |= {
                "correct_original": (FIRST == HUMAN).sum(),
                "correct_swapped": (SECOND == HUMAN).sum(),
                "correct_both": ((FIRST == HUMAN) & (SECOND == HUMAN)).sum(),
            }
    return rows.select(**tallies).row(0, named=True)
