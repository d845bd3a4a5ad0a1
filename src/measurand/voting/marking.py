"""Hand out single responses of a run to be marked right or wrong. Knows nothing of HTTP."""

from threading import Lock
from typing import Any

import polars as pl

from measurand.core.errors import UsageError
from measurand.report.formatted import formatted
from measurand.runs.votes import Votes


class MarkingBooth:
    """`sheet` is a drawn sheet to mark. Its rows go out in order, so stopping early is fair."""

    choices = ("right", "wrong", "unsure")

    def __init__(self, sheet: pl.DataFrame, votes: Votes) -> None:
        self.votes, self._lock = votes, Lock()
        self._rows = {row["id"]: row for row in sheet.iter_rows(named=True)}
        self._marks = {row["id"]: row for row in votes.marks().iter_rows(named=True)}
        self._reading: dict[str, str] = {}
        # A stamp ends with the number drawn, which may grow.
        draw = sheet["sheet"][0].rpartition(" ")[0]
        if any(not mark["sheet"].startswith(draw) for mark in self._marks.values()):
            raise UsageError(f"{votes.path} has marks on another run. Name a new file for --votes.")

    def progress(self) -> dict[str, int]:
        return {"left": len(self._rows.keys() - self._marks.keys()), "of": len(self._rows)}

    def ballot(self, voter: str) -> dict[str, Any] | None:
        with self._lock:
            left = [id_ for id_ in self._rows if id_ not in self._marks]
            taken = {id_ for other, id_ in self._reading.items() if other != voter}
            if not left:
                return None
            self._reading[voter] = next((id_ for id_ in left if id_ not in taken), left[0])
            return self._shown(self._reading[voter])

    def _shown(self, id_: str) -> dict[str, Any]:
        row = self._rows[id_]
        texts = {"a": formatted(row["response"]), "raw_a": row["response"]}
        return {"id": id_, "prompt": row["question"], "key": row["key"], **texts}

    def vote(self, ballot: str, voter: str, winner: str) -> dict[str, str] | None:
        """None if the response already has another mark."""
        with self._lock:
            if ballot in self._rows and ballot not in self._marks:
                mark = self._rows[ballot] | {"correct": winner, "voter": voter}
                self.votes.add_mark(mark)
                self._marks[ballot] = mark
            return {} if self._marks.get(ballot, {}).get("correct") == winner else None

    def undo(self, ballot: str, voter: str) -> dict[str, Any] | None:
        with self._lock:
            if ballot not in self._rows or self._marks.get(ballot, {}).get("voter", voter) != voter:
                return None
            self.votes.remove_mark(ballot)
            self._marks.pop(ballot, None)
        return self._shown(ballot)

    def leaderboard(self) -> dict[str, Any]:
        """Nothing, since our verdicts must not sway the marks."""
        return {"votes": len(self._marks), "rows": [], "notes": []}
