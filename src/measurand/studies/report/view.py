"""The table, and where the files went."""

from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.report.model_table import table_answer, table_block
from measurand.report.table_charts import change_table
from measurand.report.view import Block, Lines, View


def view(result: Result) -> View:
    details = result.details
    table, curves, lines = details.get("table"), details.get("curves"), details.get("notes", [])
    summary: list[Block] = [change_table(table, curves)] if table and curves else []
    if details["csv"]:
        lines = [*lines, f"Observations: {details['csv']}"]
    if charts := details.get("charts"):
        lines = [*lines, f"Charts: {counted(len(charts), 'file')}, such as {charts[0]}"]
    return View(
        f"Report: {details['report']}",
        answer=table_answer(table) if table and len(table["rows"]) > 1 else None,
        standings=table_block(table) if table else None,
        summary=[*summary, Lines(lines)],
    )
