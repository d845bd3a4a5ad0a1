"""What a server did to a measurement: hid labels, bent its decoding, or changed on the way."""

from collections.abc import Iterator

import polars as pl

from measurand.analysis.estimates import By
from measurand.core.phrases import counted, listed
from measurand.core.records import Finding

CENSORED = pl.col("censored").list.any().fill_null(False)
# Unseen labels may hold this share of the seen ones' probability, and the row still count as known.
MOST_UNSEEN = 0.01
_BOUNDS = pl.col("logprobs").list.eval(pl.element().exp()).list.sum() - pl.col("label_mass")
LOOSELY_BOUNDED = CENSORED & (pl.col("label_mass") * MOST_UNSEEN < _BOUNDS)
MOST_NAMED = 3


def censoring(rows: pl.DataFrame, by: By) -> Iterator[Finding]:
    some, loose, every = rows.select(
        some=CENSORED.sum(), loose=LOOSELY_BOUNDED.sum(), every=pl.col("censored").list.all().sum()
    ).row(0)
    if some:
        message = (
            f"On {some:,} of {counted(rows.height, 'prompt')}, a label was not among the server's "
            "top tokens, and has only an upper bound on its probability. "
        )
        if not loose:
            message += f"The bounds are under {MOST_UNSEEN:.0%} of the labels' probability."
        else:
            message += (
                f"On {loose:,} the bounds exceed {MOST_UNSEEN:.0%} of the labels' probability, so "
                "label_mass is too low and calibration leaves them out."
            )
        if every:
            message += f" On {every:,} no label was seen: those are unreadable. Prefer the text."
        yield Finding("censored-labels", "warn" if loose else "pass", by, message)


def of_server(rows: pl.DataFrame, by: By) -> Iterator[Finding]:
    if bent := rows["written_token"].count():
        message = (
            f"On {bent:,} of {counted(rows['top_token'].count(), 'prompt')}, the server began with "
            "another token than its likeliest. It samples or applies a penalty, which changes the "
            "text score and shows as a mismatch. In Ollama, set repeat_penalty to 1 in the "
            "Modelfile."
        )
        yield Finding("not-greedy", "warn", by, message)
    for column, what in (("served_model", "model names"), ("server_fingerprint", "fingerprints")):
        seen = rows[column].drop_nulls().value_counts().sort("count", column, descending=True)
        if seen.height > 1:
            named = [f"{name!r} on {count:,}" for name, count in seen.head(MOST_NAMED).rows()]
            message = (
                f"The replies carry {seen.height} {what}: {listed(named)}. If the model changed, "
                "repeat the run with a new --model-version."
            )
            yield Finding("server-changed", "warn", by, message)
