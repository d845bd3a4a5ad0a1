"""A table of per-item scores as observations, made column by column, since it can be large.

It has a column for each model, or a row for each model and item.
"""

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.records import Status
from measurand.core.settings import Settings
from measurand.files.frames import ROW, Frame, one_spelling, read_frame
from measurand.files.sources import Source, stem_of
from measurand.runs.grading import FILE_GRADE
from measurand.runs.imported import Imported
from measurand.runs.observations import SCHEMA
from measurand.runs.responses import FACTORS
from measurand.runs.sample_columns import SAMPLE
from measurand.runs.score_columns import EXPECTED, ITEM_ID, MODEL, ScoreColumns, score_columns
from measurand.tasks.columns import QUESTION

GRADING = "file's own grades"
# The task of a file that is named after its one model.
ITEMS = "items"
# Names for the id of an item, which a model's may have too.
_OF_ANYTHING = ("id", "uid", "uuid", "idx", "index")
_CONSTANT = {
    "readout": "text",
    "role": "response",
    "round": 0,
    "kind": "text",
    "rule": FILE_GRADE,
    "shots": 0,
    "truncated": 0,
    "straddled": False,
    "prefill": "",
    "prompt": "",
    **{name: [] for name in ("options", "answers", "labels", "shown")},
}


def read_score_table(source: Source, settings: Settings, metric: str) -> list[Imported]:
    """A `metric` other than accuracy is the column of scores."""
    frame = read_frame(source, EXPECTED, sheet=settings.sheet, encoding=settings.encoding)
    columns = score_columns(frame, settings, None if metric in ("accuracy", "acc") else metric)
    if columns is None:
        raise UsageError(
            f"{source} is not a samples file of lm-eval's --log_samples, a log of Inspect's or a "
            "table with columns of scores from 0 to 1. For a file of responses, run "
            "'measurand score' on it and compare the folder that this writes."
        )
    return models_in(frame, columns)


def has_item_scores(source: Source, settings: Settings) -> bool:
    """A leaderboard may have a column "id" too, but then it has more than zeros and ones."""
    frame = read_frame(source, EXPECTED, sheet=settings.sheet, encoding=settings.encoding)
    if frame.find(*QUESTION, *(name for name in ITEM_ID if name not in _OF_ANYTHING)):
        return True
    columns = (
        score_columns(frame, settings)
        if frame.find(*_OF_ANYTHING) and not frame.find(*MODEL)
        else None
    )
    return bool(
        columns and all(x.drop_nulls().is_in([0.0, 1.0]).all() for x in columns.scores.values())
    )


def models_in(frame: Frame, columns: ScoreColumns) -> list[Imported]:
    stem, facts = stem_of(frame.header.path), {"grading": GRADING}
    names = frame.names(columns.model) if columns.model else None
    has_several = columns.is_wide or (names is not None and names.n_unique() > 1)
    items = _items(frame, columns, stem if has_several else ITEMS)
    items = items.with_columns(model=pl.lit(stem) if names is None else names)
    items = items.with_columns(
        repeat=pl.int_range(pl.len(), dtype=pl.Int32).over("model", "task", "item")
    )
    _refuse_unnumbered_repeats(frame, columns, items)
    if columns.is_wide:
        # The models share one copy of what describes the items.
        shared = _with_constants(items)
        parts = [
            shared.with_columns(model=pl.lit(name), score=x) for name, x in columns.scores.items()
        ]
    else:
        (scores,) = columns.scores.values()
        by_model = items.with_columns(score=scores).partition_by("model", maintain_order=True)
        parts = list(map(_with_constants, by_model))
    notes = [columns.notes, *([] for _ in parts[1:])]
    return [
        Imported(part["model"][0], str(frame.header.path), _with_status(part), facts, about)
        for part, about in zip(parts, notes, strict=True)
    ]


def _items(frame: Frame, columns: ScoreColumns, task: str) -> pl.DataFrame:
    """Every column but the scores is kept in `fields`."""
    if not (columns.id or columns.question) and columns.model:
        raise UsageError(
            f"{frame.header.path} does not say which item each score is for. Add a column 'id'."
        )
    ids = pl.int_range(1, pl.len() + 1).cast(pl.String)
    if column := columns.id or (columns.question if columns.model else None):
        frame.reject(frame.text(column) == "", column, "and must be filled in")
        # A data frame with a gap writes 7 as 7.0.
        ids = pl.lit(frame.text(column).str.replace(r"^(\d+)\.0$", "$1"))
    groups = pl.lit("{}")
    if columns.group:
        names = one_spelling(frame.text(columns.group).replace("", "(none)"))
        groups = pl.struct(group=pl.lit(names)).struct.json_encode()
    taken = {*columns.scores, columns.model, columns.id, columns.question, ROW}
    kept = frame.cells.select(
        pl.nth(i) for i, x in enumerate(frame.cells.columns) if x not in taken
    )
    return frame.cells.select(
        task=pl.lit(frame.names(columns.task) if columns.task else task),
        item=ids,
        question=pl.lit(frame.text(columns.question) if columns.question else ""),
        groups=groups,
        fields=pl.lit(kept.to_struct().struct.json_encode() if kept.width else "{}"),
    )


def _refuse_unnumbered_repeats(frame: Frame, columns: ScoreColumns, items: pl.DataFrame) -> None:
    """Rows under one id are samples of one item, unless they say that they are not."""
    if columns.id and items["repeat"].max():
        unlike = pl.struct("question", "groups").n_unique().over("model", "task", "item") > 1
        problem = "which is the id of another item too. Give each item an id of its own"
        frame.reject(items.select(unlike).to_series(), columns.id, problem)
        if sample := frame.find(*SAMPLE):
            numbered = items.select("model", "task", "item", sample=frame.text(sample))
            frame.reject(numbered.is_duplicated(), sample, "which this item has twice")


def _with_constants(items: pl.DataFrame) -> pl.DataFrame:
    others = {x: pl.lit(_CONSTANT.get(x), kind) for x, kind in SCHEMA.items() if x not in items}
    others["trial"] = pl.int_range(pl.len(), dtype=pl.Int64)
    factors = {name: pl.lit(value, pl.Series([value]).dtype) for name, value in FACTORS.items()}
    return items.with_columns(**others, **factors).select(*SCHEMA, *FACTORS)


def _with_status(table: pl.DataFrame) -> pl.DataFrame:
    is_gap = pl.col("score").is_null()
    if not table["score"].null_count():
        return table.with_columns(status=pl.lit(Status.ANSWERED.value))
    return table.with_columns(
        status=pl.when(is_gap).then(pl.lit("failed")).otherwise(pl.lit("answered")),
        error=pl.when(is_gap).then(pl.lit("the file has no grade for them")),
    )
