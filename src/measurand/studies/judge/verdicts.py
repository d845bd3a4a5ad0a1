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
from measurand.runs.preferences import FIRST, PROMPT, SECOND, WINNER, contestants, wins

SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("judge", "prompt_id", "model_a", "model_b"), pl.String),
    **dict.fromkeys(("verdict", "human", "first", "second"), pl.Float64),
    **dict.fromkeys(("orders", "chars_a", "chars_b"), pl.Int64),
}
HUMAN = ("human", "gold", "label")
BOTH_ORDERS = (("pick_original", "pick_swapped"), ("g1_winner", "g2_winner"))
EXPECTED = (*HUMAN, *(name for own in BOTH_ORDERS for name in own), "preference", "model", "judge")


def as_table(
    columns: Mapping[str, Any], groups: Mapping[str, pl.Series] | None = None
) -> pl.DataFrame:
    """A column that is not given is null, and one value stands for all rows."""
    own = {name: columns.get(name) for name in SCHEMA}
    series = {name: value for name, value in own.items() if isinstance(value, pl.Series)}
    constants = {name: pl.lit(value) for name, value in own.items() if name not in series}
    table = (
        pl.DataFrame(series).with_columns(**constants).select(list(SCHEMA)).cast(pl.Schema(SCHEMA))
    )
    return table.with_columns(**{f"by_{name}": values for name, values in (groups or {}).items()})


def saved(
    frame: Frame, *, verdict: str | None, human: str | None, by: Sequence[str]
) -> tuple[pl.DataFrame, str | None]:
    """The table, and the baseline if the format has one."""
    columns: dict[str, Any] = {"judge": "the judge", "prompt_id": _prompts(frame)}
    if name := frame.find("judge", "annotator"):
        columns["judge"] = frame.names(name)
    both = next((own for own in BOTH_ORDERS if all(map(frame.find, own))), None)
    named = frame.find(*FIRST) and frame.find(*SECOND)
    a, b = contestants(frame) if named else ("output_1", "output_2")
    baseline, is_alpaca = None, frame.find("preference") and not verdict
    if is_alpaca:
        columns |= _alpaca_eval(frame)
        baseline = columns["model_b"][0] if columns["model_b"].n_unique() == 1 else None
    elif not verdict and (both or all(map(frame.find, ("first", "second", "orders")))):
        first, second = (
            wins(frame, frame.need(name)) if both else frame.numbers(frame.need(name))
            for name in both or ("first", "second")
        )
        whole = (first + second) / 2 if both else frame.numbers(frame.need("verdict"))
        orders = 2 if both else frame.numbers(frame.need("orders"))
        columns |= {"model_a": a, "model_b": b, "first": first, "second": second}
        columns |= {"verdict": whole, "orders": orders}
        # LLMBar's layout holds several experiments.
        by = by or [
            name for name in ("subset", "prompt") if both and all(map(frame.find, ("subset", name)))
        ]
    elif verdict or frame.find(*WINNER):
        name = frame.need(*WINNER, given=verdict)
        columns |= {"model_a": a, "model_b": b, "orders": 1, **({"judge": name} if verdict else {})}
        columns |= dict.fromkeys(("first", "verdict"), wins(frame, name))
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
    groups = {name: frame.names(name) for name in (frame.need(given=own) for own in by)}
    return as_table(columns, groups), baseline


def shares(frame: Frame, column: str) -> pl.Series:
    values = frame.numbers(column)
    frame.reject(((values < 0) | (values > 1)).fill_null(False), column, "and must be from 0 to 1")
    return values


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
        lengths = [frame.text(frame.need(own)).str.len_chars() for own in texts[:2]]
        return columns | {"chars_a": lengths[1], "chars_b": lengths[0]}
    for side, own in (("a", "chars_model"), ("b", "chars_baseline")):
        columns |= {f"chars_{side}": frame.numbers(frame.need(own))} if frame.find(own) else {}
    return columns
