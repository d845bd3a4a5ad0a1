"""Which items a corpus holds, and whether models do better on them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from measurand.analysis.estimates import estimate
from measurand.core.phrases import counted, percent, some
from measurand.core.records import Finding, Item, Level
from measurand.files.sources import Source
from measurand.report.progress import announce
from measurand.session.session import Session
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, bounded_mean
from measurand.studies.health.corpus import pieces
from measurand.studies.health.overlap import SHORTEST, Index
from measurand.studies.health.review import Review, flagged
from measurand.studies.health.tables import OVERLAP

# The share of an item's text from which it counts as being in the corpus.
OVERLAPPING = 0.7


def scan(
    session: Session, items: Sequence[Item], files: Sequence[Source], skipped: Sequence[Source]
) -> None:
    """Keep how much of each item the files hold, and note what was not searched."""
    index, encoding, undecoded = Index(items), session.settings.encoding, Counter[Source]()

    def read(path: Source) -> Iterator[str]:
        for piece in pieces(path, encoding):
            undecoded[path] += piece.count("\ufffd")
            yield piece

    for number, path in enumerate(files):
        announce(f"Reading {path} ({number + 1:,} of {len(files):,})")
        index.feed(read(path), number)
    overlap = pl.DataFrame(
        {
            "item": [item.id for item in items],
            "share": pl.Series(index.shares(), nan_to_null=True),
            "file": pl.Series(
                [str(files[n]) if n >= 0 else None for n in index.sources()], dtype=pl.String
            ),
        }
    )
    session.keep(OVERLAP, overlap)
    session.record(corpus={"files": len(files), "characters": index.characters})
    gaps = []
    if short := overlap["share"].null_count():
        gaps.append(
            f"{counted(short, 'item')} with under {SHORTEST} letters of their own were not looked "
            "for."
        )
    if skipped:
        gaps.append(f"Of another format, and not read: {some(list(map(str, skipped)), 3)}.")
    if undecoded.total():
        worst = [str(path) for path, count in undecoded.most_common() if count]
        gaps.append(
            f"Skipped {counted(undecoded.total(), 'character')} that are not {encoding}, in "
            f"{some(worst, 3)}. If those are more than stray bytes, name the right --encoding."
        )
    if gaps:
        session.note(Finding("not-searched", "undetermined", {}, " ".join(gaps)))


def in_corpus(items: Sequence[Item], overlap: pl.DataFrame, files: int, characters: int) -> Review:
    shares = dict(overlap.drop_nulls("share")["item", "share"].iter_rows())
    sources = dict(overlap["item", "file"].iter_rows())
    searched = [item for item in items if item.id in shares]
    held = {item.id: sources[item.id] for item in searched if shares[item.id] >= OVERLAPPING}
    what = f"are in the {characters:,} characters of {counted(files, 'file')}"
    review = flagged("corpus-overlap", "overlap_rate", searched, held, what)
    if not (searched and characters):
        message = "The corpus has no text, or no item is long enough to look for."
        review.findings = [Finding("corpus-overlap", "undetermined", {}, message)]
    review.columns["overlap"] = shares
    return review


def by_overlap(
    items: Sequence[Item], shares: Mapping[str, float], scores: Mapping[str, Floats]
) -> Review:
    """`scores` go by run, and follow `items` with NaN for none."""
    review, overlap = Review(), np.array([shares.get(item.id, np.nan) for item in items])
    for run, of_run in scores.items():
        parts = {"clean": overlap < OVERLAPPING, "overlapping": overlap >= OVERLAPPING}
        values = {name: of_run[rows & ~np.isnan(of_run)] for name, rows in parts.items()}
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
