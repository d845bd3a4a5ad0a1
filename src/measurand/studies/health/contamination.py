"""Which items a corpus holds, and whether models do better on them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from measurand.analysis.estimates import estimate
from measurand.core.phrases import counted, percent, some
from measurand.core.records import Finding, Item, Level
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, bounded_mean
from measurand.studies.health.corpus import corpus_files, pieces
from measurand.studies.health.overlap import SHORTEST, Index
from measurand.studies.health.review import Review, flagged

# The share of an item's text from which it counts as being in the corpus.
OVERLAPPING = 0.7


def scan(
    items: Sequence[Item], paths: Sequence[Path], encoding: str, tell: Callable[[str], None]
) -> Review:
    (files, skipped), index = corpus_files(paths), Index(items)
    unread = Counter[Path]()

    def read(path: Path) -> Iterator[str]:
        for piece in pieces(path, encoding):
            unread[path] += piece.count("\ufffd")
            yield piece

    for number, path in enumerate(files):
        tell(f"Reading {path} ({number + 1:,} of {len(files):,})")
        index.feed(read(path), number)
    measured = zip(items, index.shares().tolist(), index.sources(), strict=True)
    known = [(item, share, source) for item, share, source in measured if not np.isnan(share)]
    found = {item.id: str(files[source]) for item, share, source in known if share >= OVERLAPPING}
    what = f"are in the {index.characters:,} characters of {counted(len(files), 'file')}"
    review = flagged("corpus-overlap", "overlap_rate", [item for item, *_ in known], found, what)
    if not (known and index.characters):
        message = "The corpus has no text, or no item is long enough to look for."
        review.findings = [Finding("corpus-overlap", "undetermined", {}, message)]
    review.columns["overlap"] = {item.id: share for item, share, _ in known}
    short, parts = len(items) - len(known), []
    if short:
        parts.append(
            f"{counted(short, 'item')} with under {SHORTEST} letters of their own were not looked "
            "for."
        )
    if skipped:
        parts.append(f"Of another format, and not read: {some(list(map(str, skipped)), 3)}.")
    if unread.total():
        worst = [str(path) for path, count in unread.most_common() if count]
        parts.append(
            f"Skipped {counted(unread.total(), 'character')} that are not {encoding}, in "
            f"{some(worst, 3)}. If those are more than stray bytes, name the right --encoding."
        )
    review.findings += (
        [Finding("not-searched", "undetermined", {}, " ".join(parts))] if parts else []
    )
    return review


def by_overlap(
    items: Sequence[Item], shares: Mapping[str, float], scores: Mapping[str, Floats]
) -> Review:
    """`scores` go by run, and follow `items` with NaN for none."""
    review, overlap = Review(), np.array([shares.get(item.id, np.nan) for item in items])
    for run, own in scores.items():
        parts = {"clean": overlap < OVERLAPPING, "overlapping": overlap >= OVERLAPPING}
        values = {name: own[rows & ~np.isnan(own)] for name, rows in parts.items()}
        review.estimates += [
            estimate("accuracy", {"run": run, "source": name}, bounded_mean(v))
            for name, v in values.items()
        ]
        # Each at this level, two intervals part about as often as a test of the difference rejects.
        clean, seen = (bounded_mean(v, alpha=ALPHA / len(scores) * 3) for v in values.values())
        if clean.n and seen.n:
            level: Level = "fail" if (seen.low or 0) > (clean.high or 1) else "undetermined"
            message = (
                f"It scores {percent(review.estimates[-1])} on {seen.n:,} overlapping items, and "
                f"{percent(review.estimates[-2])} on {clean.n:,} clean ones. "
            )
            message += (
                "Report the clean score. Those items may also be easier."
                if level == "fail"
                else "No gain is clear."
            )
            review.findings.append(Finding("overlap-gain", level, {"run": run}, message))
    return review
