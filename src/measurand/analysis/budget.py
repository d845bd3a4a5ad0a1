"""Accuracy against the token budget, from one run.

A sample is right within a budget if it is right and took no more tokens. That is what a hard limit
would have given, if the model is not told of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from measurand.analysis.estimates import By, PerItem, clusters_by_number, estimate
from measurand.analysis.thoughts import THOUGHT
from measurand.core.phrases import counted
from measurand.core.records import Estimate, Finding, Status
from measurand.stats.intervals import UNDEFINED, Interval
from measurand.stats.sampling import Floats

# Responses are long if a tenth of them take more than the largest budget of a built-in task.
LONG_TOKENS = 512
MOST_BUDGETS = 10
# With a larger share of the right samples uncounted, a curve would say little.
MOST_UNCOUNTED = 0.1
# So many samples that end at the very same greatest length, if that is long, have met a limit.
FEWEST_AT_LIMIT = 3


@dataclass(frozen=True)
class Lengths:
    """By sample: its item's number, its score, its tokens or NaN, and whether it was cut off.

    `guessed_limit` is set where no finish reason is known, and the counts show a limit.
    `clusters` are by item.
    """

    items: NDArray[np.int64]
    scores: Floats
    tokens: Floats
    cut_off: NDArray[np.bool_]
    guessed_limit: int | None
    clusters: NDArray[np.int64] | None = None

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Lengths":
        """`rows` have a score and a `number`."""
        items, scores = rows["number"].to_numpy(), rows["score"].to_numpy()
        tokens = rows["response_tokens"].cast(pl.Float64).to_numpy()
        cut_off = rows["finish_reason"].eq_missing("length").to_numpy()
        longest, limit = np.nan_to_num(tokens).max(), None
        at_limit = tokens == longest
        is_pile = at_limit.sum() >= FEWEST_AT_LIMIT and len(set(items[at_limit])) > 1
        if is_pile and longest >= LONG_TOKENS and not rows["finish_reason"].count():
            cut_off, limit = at_limit, int(longest)
        cut_off = cut_off | (rows["status"] == Status.CUT_OFF).to_numpy()
        return cls(items, scores, tokens, cut_off & (scores < 1), limit, clusters_by_number(rows))

    @property
    def uncounted(self) -> NDArray[np.bool_]:
        return np.isnan(self.tokens)

    @property
    def has_curve(self) -> bool:
        unplaced = self.scores[self.uncounted].sum()
        return not self.uncounted.all() and bool(unplaced <= MOST_UNCOUNTED * self.scores.sum())

    def by_item(self, values: NDArray[Any]) -> Floats:
        return np.asarray(np.bincount(self.items, values) / np.bincount(self.items))

    def per_item(self, values: Floats) -> PerItem:
        return PerItem(values, self.clusters)

    def least(self, budget: float) -> Floats:
        """Each item's score within the budget, as far as it was seen."""
        return self.by_item(self.scores * (self.tokens <= budget))

    def most(self, budget: float) -> Floats:
        """The same if uncounted samples fit, and those cut off sooner would have ended right."""
        might_end = self.cut_off & (self.uncounted | (self.tokens < budget))
        fits = self.uncounted | (self.tokens <= budget)
        return self.by_item(np.where(might_end, 1, self.scores * fits))

    def tokens_per_right_answer(self) -> Interval:
        """All tokens, those of wrong samples too, over the right answers. Of counted samples."""
        is_counted = self.by_item(~self.uncounted) > 0
        spent = self.by_item(np.nan_to_num(self.tokens))
        right = self.by_item(self.scores * ~self.uncounted)[is_counted]
        if not (right.any() and spent.any()):
            return UNDEFINED
        ratio = self.per_item(spent).like(np.where(is_counted, spent, np.nan)).per(right)
        if ratio.value is None or ratio.high is None:
            return ratio
        # On the log scale, since with few right answers a symmetric interval reaches below zero.
        factor = exp(ratio.high / ratio.value - 1)
        return Interval(ratio.value, ratio.value / factor, ratio.value * factor, ratio.n)


def is_about_length(rows: pl.DataFrame, setup: Mapping[str, Any]) -> bool:
    """Whether the budget is worth a word: short answers, with no thought, are spared it."""
    if not rows["response_tokens"].count():
        return False
    is_long = (rows["response_tokens"].quantile(0.9) or 0) > LONG_TOKENS
    return is_long or "tokens_column" in setup or rows.select(THOUGHT.any()).item()


def budgets_for(runs: Sequence[Lengths]) -> list[int]:
    """Powers of two, up to the first that holds every sample."""
    tokens = np.concatenate([run.tokens for run in runs])
    first, last = (max(0, int(x) - 1).bit_length() for x in (np.nanmin(tokens), np.nanmax(tokens)))
    return [2**power for power in range(first, last + 1)][-MOST_BUDGETS:]


def analyse_budget(rows: pl.DataFrame, by: By) -> tuple[list[Estimate], list[Finding]]:
    lengths = Lengths.of(rows)
    findings = uncounted_findings(lengths, by)
    if not lengths.has_curve:
        return [], findings
    estimates = [estimate("tokens_per_right_answer", by, lengths.tokens_per_right_answer())]
    for budget in budgets_for([lengths]):
        labels = {**by, "budget": str(budget)}
        least, most = map(lengths.per_item, (lengths.least(budget), lengths.most(budget)))
        estimates.append(estimate("accuracy_within_budget", labels, least.share()))
        if (most.values > least.values).any():
            estimates.append(estimate("accuracy_within_budget_at_most", labels, most.share()))
    if lengths.cut_off.any():
        unlimited = lengths.per_item(lengths.most(np.inf)).share()
        estimates.append(estimate("accuracy_unlimited_at_most", by, unlimited))
        accuracy = lengths.by_item(lengths.scores).mean()
        message = (
            f"{cut_off_text(lengths)}. With no limit, the accuracy on these items would lie "
            f"between {accuracy:.1%} and {unlimited.value:.1%}."
        )
        findings.append(Finding("budget-bounds", "undetermined", by, message))
    return estimates, findings


def cut_off_text(lengths: Lengths) -> str:
    samples = f"{lengths.cut_off.sum():,} of {counted(len(lengths.scores), 'sample')}"
    if lengths.guessed_limit is None:
        return f"{samples} were cut off before a right answer"
    return (
        f"{samples} are not right and seem cut off: several end at exactly "
        f"{lengths.guessed_limit:,} tokens, and none goes further"
    )


def uncounted_findings(lengths: Lengths, by: By, whose: str = "") -> list[Finding]:
    if not (missing := int(lengths.uncounted.sum())):
        return []
    right = int((lengths.scores[lengths.uncounted] > 0).sum())
    effect = "None is right, so the accuracy within each budget stands."
    if not lengths.has_curve:
        effect = "That is too many to give accuracy against the budget."
    elif right:
        effect = f"{right:,} of them are right, and count only in each budget's upper bound."
    if lengths.has_curve:
        effect += " Tokens per right answer leaves them out."
    samples = counted(len(lengths.scores), "sample")
    message = f"{missing:,} of {samples}{whose} have no token count. {effect}"
    return [Finding("uncounted-tokens", "warn" if right else "undetermined", by, message)]
