"""The voting page's database. A vote is on disk before it is acknowledged."""

import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from measurand.core.errors import UsageError

VOTES_FORMAT = 1
# Tells our databases from other programs', which also count their versions from 1.
APPLICATION = 0x6D657376
SUFFIXES = (".sqlite", ".sqlite3", ".db")
STYLE = ("chars", "headers", "lists", "bold")
COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("prompt_id", "model_a", "model_b", "winner", "voter", "voted_at"), pl.String),
    "probability": pl.Float64,
    "sampled": pl.Int64,
    **{f"{name}_{side}": pl.Int64 for side in "ab" for name in STYLE},
    "prompt": pl.String,
}
_TYPES = {pl.String: "TEXT", pl.Float64: "REAL", pl.Int64: "INTEGER"}
# A ballot is a row from when it is offered, and a vote once it has a winner.
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS ballots (
    id TEXT PRIMARY KEY, {", ".join(f"{name} {_TYPES[kind]}" for name, kind in COLUMNS.items())}
);
CREATE UNIQUE INDEX IF NOT EXISTS once_a_voter
    ON ballots (voter, sampled, prompt_id, min(model_a, model_b), max(model_a, model_b));
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {VOTES_FORMAT};
COMMIT;
"""


class Votes:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        if not (create or path.is_file()):
            raise UsageError(f"There is no file {path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._open() as database:
            if create and not database.execute("SELECT 1 FROM sqlite_master").fetchall():
                database.executescript(SCHEMA)
            query = "SELECT * FROM pragma_application_id, pragma_user_version"
            application, version = database.execute(query).fetchone()
        if application != APPLICATION:
            raise UsageError(f"{path} is not a database of measurand's votes.")
        if version > VOTES_FORMAT:
            raise UsageError(f"{path} has the format {version}, which needs a newer measurand.")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.row_factory = sqlite3.Row
                yield database
        except sqlite3.DatabaseError as error:
            raise OSError(f"Cannot use the votes in {self.path}: {error}.") from error

    def offer(self, fields: Mapping[str, Any]) -> str:
        row = {"id": secrets.token_urlsafe(16), **dict.fromkeys(COLUMNS), **fields}
        with self._open() as database:
            marks = ", ".join("?" * len(row))
            database.execute(f"INSERT INTO ballots VALUES ({marks})", list(row.values()))
        return str(row["id"])

    def cast(self, ballot: str, voter: str, winner: str) -> Mapping[str, Any] | None:
        """None unless the ballot is this voter's, and still open."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._open() as database:
            rows = database.execute(
                "UPDATE ballots SET winner = ?, voted_at = ? "
                "WHERE id = ? AND voter = ? AND winner IS NULL RETURNING *",
                (winner, now, ballot, voter),
            ).fetchall()
        return dict(rows[0]) if rows else None

    def ballots(self) -> list[dict[str, Any]]:
        with self._open() as database:
            query = "SELECT id, voter, prompt_id, model_a, model_b, winner, sampled FROM ballots"
            return [dict(row) for row in database.execute(query)]

    def table(self) -> pl.DataFrame:
        with self._open() as database:
            query = (
                f"SELECT {', '.join(COLUMNS)} FROM ballots WHERE winner IS NOT NULL ORDER BY rowid"
            )
            return pl.DataFrame(list(map(tuple, database.execute(query))), COLUMNS, orient="row")
