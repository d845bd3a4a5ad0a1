"""Make each file that was asked for, and write none unless all of them may be written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.phrases import some
from measurand.core.records import Analysis
from measurand.files.sources import path_of, paths_of
from measurand.report.csv_table import as_stamped_csv, as_table_csv
from measurand.report.html import Part, browsed, render_html
from measurand.report.latex_table import as_latex
from measurand.report.latex_text import has_code_points
from measurand.report.markdown_table import as_markdown
from measurand.report.model_table import table_block
from measurand.report.scores import MOST_CHARTED_TASKS
from measurand.report.table_charts import table_charts
from measurand.report.text import told_apart
from measurand.report.view import Chart
from measurand.runs import folder
from measurand.runs.folder import is_ours
from measurand.studies.report import destination
from measurand.studies.report.destination import STAMP
from measurand.studies.report.page import folders_in, imported_parts, read_parts, to_browse
from measurand.studies.report.table import Choices, Scores, scores_of

_TABLES, _PICTURES = ("md", "tex", "csv"), ("svg", "pdf")
_FIRST = ("item", "question", "options", "key", "response", "parsed", "score", "status", "facts")


def write_outputs(
    runs: object, out: object, write: object, charts: object, choices: Choices
) -> Analysis:
    paths = paths_of(runs, "run")
    place, csv, chart_folder = (path_of(x) if x else None for x in (out, write, charts))
    kind = destination.kind_of(place) if place else None
    destination.check_names(place, csv, chart_folder)
    parts = read_parts(folders_in(paths))
    scores = _scores(paths, parts, choices, kind, with_charts=chart_folder is not None)
    parts += imported_parts(scores)
    if place is None:
        names = [part.run.manifest.get("id") if part.run.manifest else part.name for part in parts]
        place = folder.default_folder("report", digest(names)[:12])
    if kind is None:
        place /= folder.REPORT
    if kind in (*_TABLES, *_PICTURES):
        content = _export(place, kind, scores, parts)
        destination.check_file(place, content, paths, "--out")
    else:
        destination.check_page(place, paths)
        content = _page(scores, parts)
    files = dict(_chart_files(chart_folder, scores, parts)) if chart_folder else {}
    chart_names = list(map(str, files))
    if csv:
        tables = [browsed(part).with_columns(folder=pl.lit(part.name)) for part in parts]
        files[csv] = as_stamped_csv(_for_people(pl.concat(tables, how="diagonal_relaxed")), STAMP)
    for path, made in files.items():
        destination.check_file(path, made, paths, "--write" if path == csv else "--charts")
    for path, made in {**files, place: content}.items():
        destination.write(path, made)
    details: dict[str, Any] = {"report": str(place), "runs": list(map(str, paths))}
    details["csv"] = csv and str(csv)
    notes = [*scores.notes, *(_latex_notes(scores.table) if kind == "tex" and scores.table else ())]
    added = {"table": scores.table, "curves": scores.curves, "charts": chart_names, "notes": notes}
    return Analysis(
        [replace(e, by={"folder": p.name, **e.by}) for p in parts for e in p.result.estimates],
        [replace(f, by={"folder": p.name, **f.by}) for p in parts for f in p.result.findings],
        details | {name: value for name, value in added.items() if value},
    )


def _for_people(table: pl.DataFrame) -> pl.DataFrame:
    """What a person looks for comes first, with the key in words."""
    if {"options", "target", "answers"} <= set(table.columns):
        option = pl.col("options").list.get(pl.col("target"), null_on_oob=True)
        table = table.with_columns(key=pl.coalesce(option, pl.col("answers").list.join(" | ")))
    first = [name for name in _FIRST if name in table]
    return table.select(*first, pl.exclude(first))


def _scores(
    paths: Sequence[Path],
    parts: Sequence[Part],
    choices: Choices,
    kind: str | None,
    *,
    with_charts: bool,
) -> Scores:
    needed, are_ours = kind in _TABLES or choices.are_made, all(map(is_ours, paths))
    if len(paths) == len(parts) == 1 and are_ours and not choices.are_made:
        if kind not in (*_TABLES, *_PICTURES) and not with_charts:
            return Scores()
        # A comparison holds the table of its runs.
        if "setup" not in parts[0].run.manifest and "table" in parts[0].result.details:
            return Scores(parts[0].result.details["table"])
    return scores_of(paths, choices, needed=needed)


def _page(scores: Scores, parts: Sequence[Part]) -> bytes:
    table = scores.table if len(parts) > 1 else None
    is_charted = table and 0 < len(table["columns"]) <= MOST_CHARTED_TASKS
    overview = table_charts(table, scores.curves) if table and is_charted else []
    return render_html(list(map(to_browse, parts)), overview, table).encode()


def _export(path: Path, kind: str, scores: Scores, parts: Sequence[Part]) -> bytes:
    if kind in _PICTURES:
        return _picture(next(_charts(scores, parts))[1], kind)
    assert scores.table is not None
    if kind == "csv":
        return as_table_csv(scores.table, STAMP)
    block = table_block(scores.table)
    return (
        as_markdown(block, STAMP) if kind == "md" else as_latex(block, path.stem, STAMP)
    ).encode()


def _latex_notes(table: Mapping[str, Any]) -> Iterator[str]:
    block = table_block(table)
    if names := [name for name in (*block.rows, *block.columns) if has_code_points(name)]:
        yield f"Code points stand for what pdflatex cannot set in {some(names, 3)}."


def _charts(scores: Scores, parts: Sequence[Part]) -> Iterator[tuple[str, Chart]]:
    """Each with the name of its run, if there are several. The table's come first."""
    has_table = bool(scores.table and scores.table["columns"])
    if scores.table and has_table:
        yield from (("", chart) for chart in table_charts(scores.table, scores.curves))
    own = [
        (part.name if len(parts) > 1 else "", chart)
        for part in parts
        if part.view.charts
        for chart in part.view.charts(part.run.observations)
    ]
    if not own and not has_table:
        raise UsageError("These runs have no chart. End --out in .html for their page.")
    yield from own


def _chart_files(into: Path, scores: Scores, parts: Sequence[Part]) -> Iterator[tuple[Path, bytes]]:
    def stem(name: str) -> str:
        return re.sub(r"\W+", "-", name.lower()).strip("-")

    charts = list(_charts(scores, parts))
    names = told_apart((f"{run[-60:]} {chart.section[:60]}" for run, chart in charts), stem)
    for name, (_, chart) in zip(names, charts, strict=True):
        for kind in _PICTURES:
            yield into / f"{stem(name)}.{kind}", _picture(chart, kind)


def _picture(chart: Chart, kind: str) -> bytes:
    # Matplotlib is slow to import.
    from measurand.report.chart_files import as_pdf, as_svg

    return (as_svg if kind == "svg" else as_pdf)(chart, STAMP)
