"""A user's table of responses or grades, as observations. Samples that are alike are read once."""

import logging
from collections import Counter
from collections.abc import Callable

import polars as pl

from measurand.analysis.clusters import with_clusters_of_rows
from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.sources import stem_of
from measurand.files.tables import Table
from measurand.runs.responses import Responses, read_responses
from measurand.runs.sample_columns import FINISH, SampleColumns, found, token_counts
from measurand.studies.score.writing import Records
from measurand.tasks.columns import ID, NONE

log = logging.getLogger(__name__)


def observations_of(
    table: Table,
    named: SampleColumns,
    settings: Settings,
    graded: Callable[[Responses], pl.DataFrame],
    *,
    exact: bool,
) -> tuple[pl.DataFrame, Records, dict[str, str]]:
    """Also the row behind each observation, and what the set-up must say of the table."""
    columns, settings = found(table, named, settings)
    if columns.grade and (exact or settings.extractor or settings.matcher):
        raise UsageError(
            f"The grades in column {columns.grade!r} leave --exact and --extractor nothing to do, "
            "nor --matcher. Name the column to grade with --response-column."
        )
    if exact and settings.matcher:
        raise UsageError("--exact leaves no doubtful answer for --matcher. Use one of them.")
    counts = counts_of(table, columns.tokens, is_named=bool(named.tokens))
    twins = _first_twins(table, columns, settings)
    copies, tasks = Counter(twins), dict[str, list[int]]()
    for row in copies:
        name = table.text(row, columns.task).strip() if columns.task else ""
        tasks.setdefault(name or stem_of(table.path), []).append(row)
    responses = read_responses(table, settings, columns, tasks, copies=copies, exact=exact)
    distinct = graded(responses).with_columns(_twin=pl.Series(responses.rows))
    rows = pl.DataFrame(
        {"_row": list(table.rows), "_twin": twins, "_tokens": counts or [None] * len(twins)},
        schema_overrides={"_tokens": pl.Int64},
    )
    is_written = pl.col("role") == "response"
    observations = rows.join(distinct, on="_twin", maintain_order="left_right").with_columns(
        trial=pl.int_range(pl.len()),
        repeat=pl.int_range(pl.len(), dtype=pl.Int32).over("model", "task", "item", "readout"),
        response_tokens=pl.when(is_written).then("_tokens"),
    )
    # A first token goes by the number of the sample that it belongs to.
    observations = observations.with_columns(pl.first("repeat").over("_row"))
    of_rows = observations["_row"].to_list()
    observations = with_clusters_of_rows(observations, table, of_rows, settings.cluster)
    if counts and not table.find(FINISH):
        # The counts must then show which samples were cut off.
        observations = observations.with_columns(finish_reason=pl.lit(None, pl.String))
    records = {
        index: table.originals.get(row, table.rows[row])
        for index, row in observations.filter(is_written).select("trial", "_row").iter_rows()
    }
    setup = {"tokens_column": columns.tokens} if columns.tokens and counts else {}
    if columns.grade:
        setup |= {"grading": "file's own grades", "grade_column": columns.grade}
    elif exact:
        setup["grading"] = "equal strings"
    return observations.drop("_row", "_twin", "_tokens"), records, setup


def counts_of(table: Table, column: str | None, *, is_named: bool) -> list[int | None]:
    """A column that only its name points to may hold something else, such as the tokens."""
    try:
        return token_counts(table, column) if column else []
    except UsageError as error:
        if is_named:
            raise
        log.warning("%s The column is left out. --tokens-column names another.", error)
        return []


def _first_twins(table: Table, columns: SampleColumns, settings: Settings) -> list[int]:
    """For each row, the first that differs from it only in its sample's number and length."""
    identifier = settings.id_column or table.find(ID)
    if settings.extractor or settings.matcher or not identifier:
        return list(table.rows)
    identifier, apart = table.column(identifier), {columns.sample, columns.tokens}
    named = {identifier, columns.response, columns.grade, columns.task}
    if settings.by or settings.question_column or settings.answer_column:
        flags = settings.by, settings.question_column, settings.answer_column
        named |= {table.column(name) for name in flags if name and name != NONE}
    telling = [name for name in table.columns if name in named or name not in apart]
    firsts: dict[object, int] = {}
    twins = []
    for row, cells in table.rows.items():
        # Only the original tells a null response from an empty one.
        has_null = None in table.originals.get(row, {}).values()
        alike = row if has_null or not cells.get(identifier) else None
        twins.append(firsts.setdefault((alike, *(str(cells.get(x)) for x in telling)), row))
    return twins
