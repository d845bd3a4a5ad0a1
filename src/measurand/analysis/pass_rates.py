"""How often does each named check pass, and why does it fail?"""

import json

import polars as pl

_RESULT = pl.Struct(
    {
        **dict.fromkeys(("name", "type", "reason", "cause"), pl.String),
        "passed": pl.Boolean,
        "turn": pl.Int32,
    }
)
_OF_THE_ROW = ("model", "task", "item", "readout", "repeat", "variant", "trial", "status", "groups")


def results_table(observations: pl.DataFrame) -> pl.DataFrame:
    """A row for each CheckResult. Its name is `check`, and its `scores` are JSON text."""
    kept = [name for name in _OF_THE_ROW if name in observations]
    rows = [
        (*row, *(result[field.name] for field in _RESULT.fields), json.dumps(result["scores"]))
        for *row, checks in observations.select(*kept, "checks").drop_nulls("checks").iter_rows()
        for result in json.loads(checks)
    ]
    schema = {**observations.select(kept).schema, **_RESULT.to_schema(), "scores": pl.String}
    return pl.DataFrame(rows, schema, orient="row").rename({"name": "check"})
