"""The table of verdicts on pairs, and other tools' saved verdicts as that table.

Every value is `model_a`'s share of the win. `first` and `second` are the picks with it shown first
and second, and `orders` counts those that were asked for: 0 if the order is unknown. `verdict` is
the judge's over both, and null if either is missing.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from measurand.core.errors import UsageError
from measurand.files.frames import ROW, Frame
from measurand.runs.outputs import pair_columns, prompt_id
from measurand.runs.preferences import (
    PROMPT,
    WINNER,
    contestants,
    has_contestants,
    shares,
    shown_texts,
    wins,
)

SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("judge", "prompt_id", "model_a", "model_b"), pl.String),
    **dict.fromkeys(("verdict", "human", "first", "second"), pl.Float64),
    **dict.fromkeys(("orders", "chars_a", "chars_b"), pl.Int64),
    **dict.fromkeys(("text_a", "text_b"), pl.String),
}
# What the sides are called in a table that names no models.
UNNAMED = ("output_1", "output_2")
HUMAN = ("human", "gold", "label")
BOTH_ORDERS = (("pick_original", "pick_swapped"), ("g1_winner", "g2_winner"))
EXPECTED = (
    *HUMAN,
    *(name for pair in BOTH_ORDERS for name in pair),
    "preference",
    "model",
    "judge",
)


def as_table(
    columns: Mapping[str, Any], groups: Mapping[str, pl.Series] | None = None
) -> pl.DataFrame:
    """A column that is not given is null, and one value stands for all rows."""
    given = {name: columns.get(name) for name in SCHEMA}
    series = {name: value for name, value in given.items() if isinstance(value, pl.Series)}
    constants = {name: pl.lit(value) for name, value in given.items() if name not in series}
    table = (
        pl.DataFrame(series).with_columns(**constants).select(list(SCHEMA)).cast(pl.Schema(SCHEMA))
    )
    return table.with_columns(**{f"by_{name}": values for name, values in (groups or {}).items()})


def models_of(pairs: pl.DataFrame) -> list[str]:
    return pl.concat([pairs["model_a"], pairs["model_b"]]).unique(maintain_order=True).to_list()


def has_names(pairs: pl.DataFrame) -> bool:
    """Outputs with no names are no contestants, and get no win rates."""
    return set(models_of(pairs)) != set(UNNAMED)


def saved(
    frame: Frame, *, verdict: str | None, human: str | None, by: Sequence[str]
) -> tuple[pl.DataFrame, str | None]:
    """The table, and the baseline if the format has one."""
    columns: dict[str, Any] = {"judge": "the judge", "prompt_id": _prompts(frame)}
    if name := frame.find("judge", "annotator"):
        columns["judge"] = frame.names(name)
    picks = next((pair for pair in BOTH_ORDERS if all(map(frame.find, pair))), None)
    a, b = contestants(frame) if has_contestants(frame) else UNNAMED
    columns |= {"model_a": a, "model_b": b}
    baseline, is_alpaca = None, frame.find("preference") and not verdict
    if is_alpaca:
        columns |= _alpaca_eval(frame)
        baseline = columns["model_b"][0] if columns["model_b"].n_unique() == 1 else None
    elif not verdict and picks:
        first, second = (wins(frame, frame.need(name)) for name in picks)
        columns |= {"first": first, "second": second, "verdict": (first + second) / 2, "orders": 2}
        # LLMBar's layout holds several experiments.
        if not by and frame.find("subset"):
            by = [name for name in ("subset", "prompt") if frame.find(name)]
    elif not verdict and all(map(frame.find, ("first", "second", "orders"))):
        for name in ("first", "second", "verdict", "orders"):
            columns[name] = frame.numbers(frame.need(name))
    elif verdict or frame.find(*WINNER):
        name = frame.need(*WINNER, given=verdict)
        won = wins(frame, name)
        columns |= {"first": won, "verdict": won, "orders": 1}
        if verdict:
            columns["judge"] = name
    else:
        raise UsageError(
            f"{frame.header.path} has no verdicts that we know by name. Name a judge with -m, or "
            "the column of its verdicts with --judge."
        )
    if name := frame.need(given=human) if human else frame.find(*HUMAN):
        columns["human"] = shares(frame, name) if frame.find("orders") else wins(frame, name)
        if is_alpaca:
            # As in its verdicts, 1 is the baseline.
            columns["human"] = 1 - columns["human"]
    for side, ends in (("a", ("a", "1")), ("b", ("b", "2"))):
        if name := frame.find(*(f"chars_{end}" for end in ends)):
            columns.setdefault(f"chars_{side}", frame.numbers(name))
    columns |= {name: x for name, x in shown_texts(frame).items() if name.startswith("text")}
    groups = {name: frame.names(name) for name in (frame.need(given=x) for x in by)}
    return as_table(columns, groups), baseline


def _prompts(frame: Frame) -> pl.Series:
    name = frame.find(*PROMPT[:3], "instruction", "question", "input", "prompt")
    if name is None:
        return f"{frame.header.path}, row " + frame.text(ROW).cast(pl.String)
    is_id = frame.find(*PROMPT[:3]) is not None
    return frame.text(name) if is_id else pl.Series(list(map(prompt_id, frame.text(name))))


def _alpaca_eval(frame: Frame) -> dict[str, Any]:
    """A preference runs from 1, for the baseline, to 2. Older files have 0 for a draw."""
    name = frame.need("preference")
    values = frame.numbers(name).replace(0, 1.5)
    frame.reject(((values < 1) | (values > 2)).fill_null(False), name, "and must be from 1 to 2")
    baseline = frame.find("generator_1")
    columns = {
        "model_a": frame.names(frame.need("generator_2", "model")),
        "model_b": frame.names(baseline) if baseline else pl.Series(["baseline"] * len(values)),
        "verdict": values - 1,
        "orders": 0,
    }
    if texts := pair_columns(frame):
        lengths = [frame.text(frame.need(column)).str.len_chars() for column in texts[:2]]
        return columns | {"chars_a": lengths[1], "chars_b": lengths[0]}
    for side, column in (("a", "chars_model"), ("b", "chars_baseline")):
        if frame.find(column):
            columns[f"chars_{side}"] = frame.numbers(frame.need(column))
    return columns
