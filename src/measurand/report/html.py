"""A result as one HTML file that needs no network and runs no script."""

import json
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from measurand.records import Result, Status
from measurand.report import layout
from measurand.runs.extractor import EXTRACTOR
from measurand.studies.mismatch import DIFFERS, PROMPT, paired
from measurand.version import __version__

MOST_EXAMPLES = 40
SEVERITY = ("fail", "warn", "undetermined", "pass")


def render_html(result: Result, table: pl.DataFrame) -> str:
    templates = Environment(
        loader=PackageLoader("measurand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    notable = _notable(table)
    return templates.get_template("report.html").render(
        result=result,
        setup=result.details["setup"],
        findings=sorted(result.findings, key=lambda finding: SEVERITY.index(finding.level)),
        grids=list(layout.grids(result)),
        layout=layout,
        notable=notable.height,
        examples=[_example(row) for row in notable.head(MOST_EXAMPLES).iter_rows(named=True)],
        version=__version__,
    )


def _notable(table: pl.DataFrame) -> pl.DataFrame:
    """The written answers that a person should read, those that the extractor read first."""
    mismatched = paired(table).filter(DIFFERS).select(*PROMPT, "first_label", "first_top_token")
    written = table.filter(readout="text").join(
        mismatched, on=PROMPT, how="left", maintain_order="left"
    )
    extracted = pl.col("rule").eq_missing(EXTRACTOR)
    return written.filter(
        pl.col("first_label").is_not_null()
        | (pl.col("status") != Status.ANSWERED)
        | ((pl.col("score") < 1) & (pl.col("kind") != "choice"))
        | extracted
    ).sort(~extracted, maintain_order=True)


def _example(row: dict[str, Any]) -> dict[str, Any]:
    response = row["response"] or ""
    start, end = row["span"] or (0, 0)
    messages = json.loads(row["messages"] or "[]") or [{"role": "prompt", "content": row["prompt"]}]
    parts = (response[:start], response[start:end], response[end:])
    return {**row, "messages": messages, "parts": parts}
