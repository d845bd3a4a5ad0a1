"""From a file of votes to the table that is rated."""

import polars as pl

from measurand.core.errors import UsageError
from measurand.files.frames import Frame
from measurand.runs.preferences import PROMPT, VOTER, WINNER, contestants, style_of, wins
from measurand.runs.votes import STYLE

CLUSTERS = {"prompt": PROMPT, "voter": VOTER}
IS_RATED = pl.col("won").is_not_null() & (pl.col("model_a") != pl.col("model_b"))


def vote_table(
    frame: Frame, *, winner: str | None = None, cluster: str | None = None, style: bool = False
) -> pl.DataFrame:
    """`model_a`, `model_b` and `won`; on request `cluster`, and a `style_NAME` for each feature."""
    a, b = contestants(frame)
    won = wins(frame, frame.need(*WINNER, given=winner, flag="--winner-column"))
    columns = {"model_a": a, "model_b": b, "won": won}
    if cluster:
        usual = CLUSTERS.get(cluster.casefold())
        name = frame.need(*usual, flag="--cluster") if usual else frame.need(given=cluster)
        frame.reject(frame.text(name) == "", name, "and --cluster needs it filled in")
        columns["cluster"] = frame.text(name)
    return pl.DataFrame(columns | (_style(frame) if style else {}))


def _style(frame: Frame) -> dict[str, pl.Series]:
    counts = {
        name: [frame.numbers(column) for column in columns if column]
        for name in ("tokens", *STYLE)
        if all(columns := [frame.find(f"{name}_{side}") for side in "ab"])
    }
    if "tokens" in counts:
        counts.pop("chars", None)
    if not counts and all(texts := [frame.find(f"response_{side}") for side in "ab"]):
        styles = [pl.DataFrame(list(map(style_of, frame.text(c)))) for c in texts if c]
        counts = {name: [side[name] for side in styles] for name in STYLE}
    if not counts:
        raise UsageError(
            "Style control needs the columns response_a and response_b, or counts such as chars_a "
            f"and chars_b, for any of tokens, {', '.join(STYLE)}."
        )
    for name, (a, b) in counts.items():
        if a.has_nulls() or b.has_nulls():
            column = frame.need(f"{name}_{'a' if a.has_nulls() else 'b'}")
            frame.reject(frame.numbers(column).is_null(), column, "and style control needs a count")
    return {f"style_{name}": (a - b) / (a.abs() + b.abs() + 1) for name, (a, b) in counts.items()}
