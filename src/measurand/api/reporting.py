"""report: one page over several runs. Needs no model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from measurand.api.saving import paths_of
from measurand.api.tabular import new_csv
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import Result
from measurand.core.storage import Location
from measurand.report.html import Part, render_html
from measurand.report.spreadsheet import write_csv
from measurand.runs import folder

# An earlier report may be replaced, since it can be written again. A user's own page may not.
REPORT_TITLE_END = b": measurand</title>"


def write_report(
    runs: Location | Sequence[Location],
    *,
    out: Location | None = None,
    write: Location | None = None,
) -> Result:
    """Write one HTML file over `runs`, and name it in `details["report"]`.

    `out` is that file, if it ends in .html, or its folder. `write` is a new CSV of the rows.
    """
    paths = paths_of(runs, "run")
    csv = new_csv(write, "--write") if write else None
    uses, parts, ids = Counter(path.resolve().name for path in paths), [], []
    for path in paths:
        manifest, table = folder.read_run(path)
        name = path.resolve().name if uses[path.resolve().name] == 1 else str(path)
        parts.append(Part(name, folder.read_result(path), table, manifest.get("frames", {})))
        ids.append(manifest.get("id"))
    page = Path(out or folder.default_folder("report", digest(ids)[:12]))
    page = page if page.suffix.lower() in (".html", ".htm") else page / folder.REPORT
    is_own = len(paths) == 1 and page.resolve() == (paths[0] / folder.REPORT).resolve()
    if page.name == folder.REPORT and (page.parent / folder.MANIFEST).exists() and not is_own:
        raise UsageError(f"{page} is another run's report. Name another place with --out.")
    if page.is_file() and not is_own and REPORT_TITLE_END not in page.read_bytes():
        raise UsageError(f"{page} is there, and is no report. Name another place with --out.")
    folder.prepare(page.parent)
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(render_html(parts), encoding="utf-8")
    if csv is not None:
        tables = [part.table.with_columns(folder=pl.lit(part.name)) for part in parts]
        write_csv(pl.concat(tables, how="diagonal_relaxed"), csv)
    return Result(
        "report",
        tuple(replace(e, by={"folder": p.name, **e.by}) for p in parts for e in p.result.estimates),
        tuple(replace(f, by={"folder": p.name, **f.by}) for p in parts for f in p.result.findings),
        {"report": str(page), "runs": [str(path) for path in paths], "csv": csv and str(csv)},
    )
