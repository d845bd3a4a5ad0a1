"""The items that two runs scored differently: counted, listed, and flagged for the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from measurand.core.records import BASELINE
from measurand.studies.compare.pairs import ALL_TASKS, Comparison, Scored

# The lists grow with the square of the runs. Beyond both of these there are only the counts.
MOST_RUNS, MOST_ITEMS = 5, 20_000
_NAMED = {"task_against": "task_b", "item_against": "item_b", "score_against": "score_b"}


class Changes:
    def __init__(self, runs: Sequence[Scored]) -> None:
        self._runs = runs
        self._flags = {x.side.name: np.zeros(x.scores.height, bool) for x in runs}
        self._counts: list[dict[str, Any]] = []
        self._lists: list[pl.DataFrame] | None = []
        self._listed = 0

    def add(self, comparison: Comparison, a: Scored, b: Scored) -> None:
        """The counts take an item with partial credit by which run scored higher."""
        rows = comparison.baseline
        ours = rows["score"].to_numpy()
        gap = ours - rows["score_b"].to_numpy()
        differs = np.abs(gap) >= 1e-12
        self._counts.append(
            {
                "by": dict(comparison.by),
                "both": int((~differs & (ours == 1)).sum()),
                "only_run": int((differs & (gap > 0)).sum()),
                "only_against": int((differs & (gap < 0)).sum()),
                "neither": int((~differs & (ours < 1)).sum()),
                "unscored": comparison.shared - rows.height,
            }
        )
        differs &= comparison.by["task"] != ALL_TASKS
        for run, column in ((a, "row"), (b, "row_b")):
            self._flags[run.side.name][rows[column].to_numpy()[differs]] = True
        self._listed += int(differs.sum())
        if len(self._runs) > MOST_RUNS and self._listed > MOST_ITEMS:
            self._lists = None
        if self._lists is not None:
            self._lists.append(rows.filter(differs).select("task", "item", "score", **_NAMED))

    def entries(self) -> list[dict[str, Any]]:
        if self._lists is None:
            return [{**counts, "changed": [], "changed_listed": False} for counts in self._counts]
        return [
            {**counts, "changed": items.to_dicts()}
            for counts, items in zip(self._counts, self._lists, strict=True)
        ]

    def side_by_side(self) -> pl.DataFrame:
        """Every run's rows, with `changed` set where another run scored the item otherwise."""
        table = pl.concat(map(self._flagged, self._runs), rechunk=False)
        # The runs' answers to one question stand together.
        firsts = pl.min("row").over("question"), pl.min("row").over("question", "readout")
        rows = table.select("question", "readout").with_row_index("row")
        order = rows.sort(*firsts, "row")["row"]
        return table if order.is_sorted() else table[order]

    def _flagged(self, run: Scored) -> pl.DataFrame:
        key, table = ["task", "item", "readout"], run.side.table
        changed = run.layout.keys.filter(self._flags[run.side.name]).filter(variant=BASELINE)
        flags = table.select(key).join(
            changed.select(*key, changed=True), on=key, how="left", maintain_order="left"
        )
        return table.with_columns(flags["changed"].fill_null(False))
