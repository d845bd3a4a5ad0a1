"""Which columns of a table of per-item scores hold the models, and which describe the items."""

import re
from dataclasses import dataclass

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.phrases import counted, some
from measurand.core.records import Finding
from measurand.core.settings import Settings
from measurand.files.frames import Frame
from measurand.files.tables import key
from measurand.runs.sample_columns import (
    GRADE,
    GRADE_WORDS,
    ITEM,
    NO_VALUE,
    SAMPLE,
    TASK,
    TOKENS,
)
from measurand.tasks.columns import ANSWER, GROUP, ID, NONE, QUESTION

ITEM_ID = (*ID, "item", *ITEM, "uid", "uuid", "idx", "index")
MODEL = ("model", "model name", "model id", "system")
SCORE = (*GRADE, "accuracy", "exact match", "grade")
EXPECTED = (*ITEM_ID, *MODEL, *SCORE, *GROUP, *QUESTION, *TASK, *SAMPLE, "task")
# Headings of columns that say something of an item, and may hold only 0 and 1.
_ABOUT_ITEMS = re.compile(
    r"(?:is|has|needs|requires|uses|in|num|n) .*|.* (?:id|idx|index|flag|group|level|type|rate)"
    r"|(?:item |question )?(?:difficulty|discrimination|weight|length|level|type|number|no)"
    r"|hard|easy|split|fold|subset|cluster|domain|language|template|passage|conversation|flag(?:ged)?"
    r"|verified|valid|ambiguous|answerable|contaminated|multimodal|multi ?hop|held ?out|test|train"
    r"|(?:average|avg|mean|total|sum|overall|std|any|all|majority)(?: score| accuracy| correct)?"
)
_KNOWN = {key(name) for name in (*ITEM_ID, *GROUP, *TASK, *SAMPLE, *TOKENS, *ANSWER, *QUESTION)}


@dataclass(frozen=True)
class ScoreColumns:
    """With a `model` column, or a model to a file, `scores` has one column. Else one a model."""

    scores: dict[str, pl.Series]
    is_wide: bool
    model: str | None
    id: str | None
    task: str | None
    group: str | None
    question: str | None
    notes: list[Finding]


def score_columns(
    frame: Frame, settings: Settings, score: str | None = None, task: str | None = None
) -> ScoreColumns | None:
    """None if no column holds scores. `score` and `task` are columns that the user named."""

    def column(chosen: str | None, *usual: str) -> str | None:
        if chosen == NONE:
            return None
        return frame.header.column(chosen) if chosen else frame.find(*usual)

    model, group = frame.find(*MODEL), column(settings.by, *GROUP)
    id_, task = column(settings.id_column, *ITEM_ID), column(task, *TASK, "task")
    question = column(settings.question_column, *QUESTION)
    if one := column(score, *SCORE):
        return ScoreColumns({one: grades(frame, one)}, False, model, id_, task, group, question, [])
    if model:
        return None
    named = {id_, task, group, question, column(settings.cluster)}
    free = [name for name in frame.header.columns if name not in named]
    if not (id_ or question) and free and _numbers_items(frame.text(free[0])):
        id_ = free.pop(0)
    scores, notes = _models(frame, free, group)
    return ScoreColumns(scores, True, None, id_, task, group, question, notes) if scores else None


def _numbers_items(texts: pl.Series) -> bool:
    return texts.is_unique().all() and not _share_of_grades(texts) > 0.75


def _as_grades(texts: pl.Series) -> pl.Series:
    """Null for a gap, and NaN for what is no grade."""
    lower = pl.lit(texts).str.to_lowercase()
    words = {word: str(grade) for word, grade in GRADE_WORDS.items()}
    bare = lower.replace(words).str.replace(",", ".", literal=True).str.strip_suffix("%")
    value = bare.str.strip_chars().cast(pl.Float64, strict=False)
    value = pl.when(lower.str.ends_with("%")).then(value / 100).otherwise(value)
    grade = pl.when(value.is_between(0, 1)).then(value).otherwise(float("nan"))
    return pl.select(pl.when(~lower.is_in(NO_VALUE)).then(grade)).to_series()


def _share_of_grades(texts: pl.Series) -> float:
    values = _as_grades(texts).drop_nulls()
    return float(values.is_not_nan().sum()) / len(values) if len(values) else 0.0


def grades(frame: Frame, column: str) -> pl.Series:
    values = _as_grades(frame.text(column))
    problem = "which is no score. Give a number from 0 to 1, true or false, or leave it empty"
    frame.reject(values.is_nan().fill_null(False), column, problem)
    return values


def _is_about_items(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[\W_]+", " ", name).strip().casefold()
    return key(name) in _KNOWN or bool(_ABOUT_ITEMS.fullmatch(words))


def _models(
    frame: Frame, free: list[str], group: str | None
) -> tuple[dict[str, pl.Series], list[Finding]]:
    place = frame.header.columns.index
    # A stray word in a model's column is an error, and must not turn the column into a group.
    graded = [name for name in free if _share_of_grades(frame.text(name)) > 0.75]
    models = [name for name in graded if not _is_about_items(name)]
    if group and len(after := [name for name in models if place(name) > place(group)]) > 1:
        models = after
    if not models:
        return {}, []
    path, names = frame.header.path, some([repr(name) for name in models], 40)
    message = (
        f"{path} is read as a score for each item, with {counted(len(models), 'column')} of "
        f"models: {names}. If one describes the items, name it with --by or remove it."
    )
    notes = [Finding("model-columns", "undetermined", {}, message)]
    among = [x for x in free if place(x) > place(models[0]) and x not in models]
    numeric = [x for x in among if not frame.text(x).str.contains(r"[^\d.,%\s-]").any()]
    if doubtful := [x for x in free if x not in models and x in (*graded, *numeric)]:
        message = (
            f"In {path}, these columns are not taken as models: {some(list(map(repr, doubtful)))}. "
            "Their names or places say that they describe the items, or they hold no scores from "
            "0 to 1. If one is a model, rescale it, or rename it and move it to the right."
        )
        notes.append(Finding("columns-left-out", "warn", {}, message))
    if len(set(models)) < len(models):
        raise UsageError(f"{path} has two columns of one model's name. Rename one.")
    return {name: grades(frame, name) for name in models}, notes
