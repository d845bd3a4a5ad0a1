"""Whether one answer is right so often that giving it every time scores well."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from measurand.analysis.estimates import By
from measurand.core.phrases import counted, shortened
from measurand.core.records import KEYED, Finding
from measurand.prompts.labels import LETTERS

# How far over an even share the commonest key must be, and how unlikely that by chance.
EXCESS, CHANCE = 0.10, 0.01
# From this many items, keys that are all alike are reported whatever the chance.
FEWEST_ALIKE = 3


def lopsided_keys(items: pl.DataFrame, by: By) -> Iterator[Finding]:
    """`items` has one row for each question, or for each place that its key takes."""
    choices = items.drop_nulls("target")
    widths = choices["options"].list.len().to_list()
    if widths:
        target, count = Counter(choices["target"]).most_common(1)[0]
        even = sum(1 / width for width in widths if width > target) / len(widths)
        if _is_lopsided(count, len(widths), even):
            advice = (
                "A liking for that label passes for knowledge: shuffle the options, or quote an "
                "audit's mean over orders."
            )
            yield _finding(LETTERS[target], count, len(widths), advice, by)
    written = items.filter(pl.col("target").is_null(), pl.col("kind").is_in(KEYED))
    keys = written["answers"].list.first().drop_nulls()
    if len(keys):
        key, count = Counter(keys).most_common(1)[0]
        if _is_lopsided(count, len(keys), 1 / 2):
            advice = "Judge the score against that, and not against zero."
            yield _finding(repr(shortened(key, 40)), count, len(keys), advice, by)


def _is_lopsided(count: int, total: int, even: float) -> bool:
    from scipy.special import bdtrc

    if count == total >= FEWEST_ALIKE:
        return True
    # Any of about 1 / even keys could have been the commonest.
    return count / total >= even + EXCESS and bdtrc(count - 1, total, even) / even < CHANCE


def _finding(key: str, count: int, total: int, advice: str, by: By) -> Finding:
    message = (
        f"The key is {key} in {count:,} of {counted(total, 'question')}, so always answering "
        f"{key} scores {count / total:.0%}. {advice}"
    )
    return Finding("lopsided-keys", "warn", dict(by), message)
