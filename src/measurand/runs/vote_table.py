"""From a file of votes to the table that is rated."""

import polars as pl

from measurand.core.errors import UsageError
from measurand.files.frames import Frame
from measurand.runs.preferences import PROMPT, VOTER, WINNER, contestants, style_of, wins
from measurand.runs.saved_replies import decoded, text_of
from measurand.runs.votes import STYLE

CLUSTERS = {"prompt": PROMPT, "voter": VOTER}
# What Arena's conv_metadata calls each count of a side. One of markup has a part for each kind.
_ARENAS = {
    "tokens": "sum_assistant_{}_tokens",
    "headers": "header_count_{}",
    "lists": "list_count_{}",
    "bold": "bold_count_{}",
}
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
    if not counts and (metadata := frame.find("conv_metadata")):
        counts = _arenas_counts(frame, metadata)
    if not counts and all(texts := [frame.find(f"response_{side}") for side in "ab"]):
        styles = [pl.DataFrame(list(map(_style_of_turns, frame.text(c)))) for c in texts if c]
        counts = {name: [side[name] for side in styles] for name in STYLE}
    if not counts:
        raise UsageError(
            "Style control needs the columns response_a and response_b, or counts such as chars_a "
            f"and chars_b, for any of tokens, {', '.join(STYLE)}, or Arena's conv_metadata."
        )
    for name, (a, b) in counts.items():
        if a.has_nulls() or b.has_nulls():
            column = frame.need(f"{name}_{'a' if a.has_nulls() else 'b'}")
            frame.reject(frame.numbers(column).is_null(), column, "and style control needs a count")
    return {f"style_{name}": (a - b) / (a.abs() + b.abs() + 1) for name, (a, b) in counts.items()}


def _style_of_turns(response: str) -> dict[str, int]:
    """Arena's 55k votes hold a JSON list of the replies, whose line breaks are escaped."""
    turns = decoded(response)
    is_list = isinstance(turns, list) and all(isinstance(x, str | None) for x in turns)
    return style_of("\n".join(map(text_of, turns)) if is_list else response)


def _arenas_counts(frame: Frame, column: str) -> dict[str, list[pl.Series]]:
    """The cell is JSON, or a dictionary as Python prints it."""

    def count(field: str) -> pl.Series:
        value = frame.text(column).str.extract(rf"""['"]{field}['"](:\s*(?:\{{[^}}]*|['"]?\d+))""")
        parts = value.str.extract_all(r""":\s*['"]?\d+""")
        return parts.list.eval(pl.element().str.extract(r"(\d+)").cast(pl.Float64)).list.sum()

    counts = {name: [count(field.format(x)) for x in "ab"] for name, field in _ARENAS.items()}
    counts = {name: [a, b] for name, (a, b) in counts.items() if a.count() or b.count()}
    for name, (a, b) in counts.items():
        frame.reject(a.is_null() | b.is_null(), column, f"and style control needs its {name}")
    return counts
