"""Other tools' results: read by our rules where those apply, beside the scores that they have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.file_scores import FILE_ANSWER, FILE_SCORE
from measurand.core.phrases import some
from measurand.core.records import Finding, Status
from measurand.core.settings import Settings
from measurand.files.tables import Cell, Table, read_table
from measurand.runs.graded import read_graded, samples_in, scorers_of
from measurand.runs.imported import Imported, joined_tables
from measurand.runs.inspect_files import logs_in
from measurand.runs.inspect_logs import read_inspect
from measurand.runs.observations import READ
from measurand.runs.responses import UNNAMED, Responses, read_responses
from measurand.runs.sample_columns import SampleColumns
from measurand.runs.samples import read_samples
from measurand.runs.score_tables import GRADING, read_score_table
from measurand.studies.score.writing import Records, as_records

GIVEN_GRADES = "given-grades"
_OF_THE_ITEM = ("kind", "options", "target", "answers", "labels", "shown")


@dataclass(frozen=True)
class Reread:
    """`records` are the rows for --write, and `setup` is what the set-up must say."""

    table: pl.DataFrame
    notes: Sequence[Finding]
    records: Records | None = None
    setup: dict[str, str] | None = None

    def rows_to_write(self) -> Records:
        return as_records(self.table) if self.records is None else self.records


@dataclass(frozen=True)
class Rereading:
    """`graded` gives the observations of responses, and `metric` names the file's scorer."""

    settings: Settings
    metric: str
    graded: Callable[[Responses], pl.DataFrame]

    def of_logs(self, path: Path) -> Reread | None:
        """A log of Inspect's, or a folder of its logs and lm-eval's samples. None for any other."""
        logs = logs_in(path)
        models = read_inspect(logs, self.metric, unscored=True) if logs else []
        parts = list(map(self._of_inspect, models))
        for file in samples_in(path) if path.is_dir() else ():
            parts.append(self.of_samples(read_table(file, originals=True), is_named=True))
        if not parts:
            return None
        notes = [note for part in parts for note in part.notes]
        return Reread(joined_tables([part.table for part in parts]), notes)

    def of_samples(self, rows: Table, *, is_named: bool = False) -> Reread:
        """One of lm-eval's files. If it `is_named`, it goes by the model in its results file."""
        if not scorers_of(rows):
            responses = read_samples(rows, self.settings)
            return Reread(self.graded(responses), (), responses.records)
        (own,) = read_graded([rows.path], self.metric)
        name = own.model if is_named and own.model else UNNAMED
        own = replace(own, model=name, table=own.table.with_columns(model=pl.lit(name)))
        if not own.readable:
            return Reread(own.table, _notes(own), setup={"grading": own.facts["grading"]})
        responses = read_samples(rows, self.settings)
        theirs = own.table.select("item", **_OWN)
        table = self.graded(responses).join(theirs, on="item", how="left", maintain_order="left")
        return Reread(table.with_columns(model=pl.lit(name)), _notes(own), responses.records)

    def of_scores(self, rows: Table) -> Reread:
        """A table with a column of scores for each model."""
        models = read_score_table(rows.path, self.settings, self.metric)
        notes = [note for model in models for note in model.notes]
        table = joined_tables([model.table for model in models])
        return Reread(table, notes, setup={"grading": GRADING})

    def _of_inspect(self, own: Imported) -> Reread:
        has_key = pl.col("target").is_not_null() | (pl.col("answers").list.len() > 0)
        is_read = pl.col("task").is_in(own.readable) & (pl.col("status") != Status.FAILED) & has_key
        table = own.table.with_columns(**{x: pl.when(is_read).then(y) for x, y in _OWN.items()})
        if (written := table.filter(is_read)).height:
            cells = {row["trial"]: _cells(row) for row in written.iter_rows(named=True)}
            tasks = written.group_by("task", maintain_order=True).agg("trial").rows()
            rows = Table(Path(own.source), tuple(next(iter(cells.values()))), cells)
            responses = read_responses(rows, self.settings, SampleColumns("response"), dict(tasks))
            fresh = self.graded(responses).select(*READ, *_OF_THE_ITEM)
            fresh = fresh.with_columns(trial=pl.Series(responses.rows, dtype=pl.Int64))
            table = table.update(fresh, on="trial", include_nulls=True).sort("trial")
        return Reread(table, _notes(own))


_OWN = {FILE_SCORE: pl.col("score"), FILE_ANSWER: pl.col("parsed")}


def _cells(row: dict[str, Any]) -> dict[str, Cell]:
    is_choice = row["target"] is not None
    return {
        "id": row["item"],
        "question": row["question"],
        "options": row["options"] if is_choice else "",
        "answer": row["labels"][row["target"]] if is_choice else row["answers"],
        "response": row["response"] or "",
        "reasoning": row["reasoning"] or "",
        "finish reason": row["finish_reason"] or "",
    }


def _notes(own: Imported) -> list[Finding]:
    notes = list(own.notes)
    if kept := [x for x in own.table["task"].unique(maintain_order=True) if x not in own.readable]:
        message = (
            f"The scores on {some(kept)} are the file's own, from {own.facts['grading']}. They do "
            "not come from finding a target in the response, so our rules do not apply."
        )
        notes.append(Finding(GIVEN_GRADES, "undetermined", {"task": kept[0]}, message))
    return [replace(note, by={"model": own.model, **note.by}) for note in notes]
