"""Read run folders, and write them as one page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import Analysis
from measurand.files.sources import path_of, paths_of
from measurand.report.html import Part, render_html
from measurand.report.scores import accuracy_charts
from measurand.report.spreadsheet import write_csv
from measurand.runs import folder
from measurand.studies import study_that_shows

# An earlier report may be replaced, since it can be written again. A user's own page may not.
REPORT_TITLE_END = b": measurand</title>"


def write_page(runs: object, out: object, write: object) -> Analysis:
    paths = paths_of(runs, "run")
    csv = folder.new_csv(path_of(write), "--write") if write else None
    uses = Counter(path.resolve().name for path in paths)
    parts = [
        _read_part(path, path.resolve().name if uses[path.resolve().name] == 1 else str(path))
        for path in paths
    ]
    page = _page(out, paths, digest([part.run.manifest.get("id") for part in parts])[:12])
    scored = {part.name: part.result for part in parts if "setup" in part.run.manifest}
    overview = accuracy_charts(scored) if len(parts) > 1 else ()
    page.write_text(render_html(parts, overview), encoding="utf-8")
    if csv is not None:
        tables = [part.run.observations.with_columns(folder=pl.lit(part.name)) for part in parts]
        write_csv(pl.concat(tables, how="diagonal_relaxed"), csv)
    return Analysis(
        [replace(e, by={"folder": p.name, **e.by}) for p in parts for e in p.result.estimates],
        [replace(f, by={"folder": p.name, **f.by}) for p in parts for f in p.result.findings],
        {"report": str(page), "runs": [str(path) for path in paths], "csv": csv and str(csv)},
    )


def _read_part(path: Path, name: str) -> Part:
    run = folder.read_run(path)
    result = replace(folder.read_result(path), record=run)
    return Part(name, study_that_shows(run.manifest).shown(result), result, run)


def _page(out: object, runs: Sequence[Path], name: str) -> Path:
    page = path_of(out) if out else folder.default_folder("report", name)
    if page.suffix.lower() not in (".html", ".htm"):
        page /= folder.REPORT
    is_its_own = len(runs) == 1 and page.resolve() == (runs[0] / folder.REPORT).resolve()
    if page.name == folder.REPORT and (page.parent / folder.MANIFEST).exists() and not is_its_own:
        raise UsageError(f"{page} is another run's report. Name another place with --out.")
    if page.is_file() and not is_its_own and REPORT_TITLE_END not in page.read_bytes():
        raise UsageError(f"{page} is there, and is no report. Name another place with --out.")
    folder.prepare(page.parent)
    page.parent.mkdir(parents=True, exist_ok=True)
    return page
