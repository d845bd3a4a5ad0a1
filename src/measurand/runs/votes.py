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

VOTES_FORMAT = 2
# Tells our databases from other programs', which also count their versions from 1.
APPLICATION = 0x6D657376
SUFFIXES = (".sqlite", ".sqlite3", ".db")
STYLE = ("chars", "headers", "lists", "bold")
_FIRST_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("prompt_id", "model_a", "model_b", "winner", "voter", "voted_at"), pl.String),
    "probability": pl.Float64,
    "sampled": pl.Int64,
    **{f"{name}_{side}": pl.Int64 for side in "ab" for name in STYLE},
    "prompt": pl.String,
}
COLUMNS = _FIRST_COLUMNS | {"text_a": pl.String, "text_b": pl.String, "revised": pl.Int64}
MARKS = ("id", "question", "key", "response", "correct", "sheet", "voter")
_TYPES = {pl.String: "TEXT", pl.Float64: "REAL", pl.Int64: "INTEGER"}
# From each format to the next. A ballot is a row from when it is offered, and a vote once it has a
# winner.
_MIGRATIONS = (
    f"""
    CREATE TABLE ballots (
        id TEXT PRIMARY KEY, {", ".join(f"{x} {_TYPES[k]}" for x, k in _FIRST_COLUMNS.items())}
    );
    PRAGMA application_id = {APPLICATION};
    """,
    f"""
    ALTER TABLE ballots ADD COLUMN text_a TEXT;
    ALTER TABLE ballots ADD COLUMN text_b TEXT;
    ALTER TABLE ballots ADD COLUMN revised INTEGER;
    DROP INDEX IF EXISTS once_a_voter;
    CREATE UNIQUE INDEX once_a_voter ON ballots (
        voter, sampled, prompt_id, min(model_a, model_b), max(model_a, model_b),
        min(text_a, text_b), max(text_a, text_b)
    );
    CREATE TABLE marks ({" TEXT, ".join(MARKS)} TEXT, PRIMARY KEY (id));
    """,
)


class Votes:
    """Only `create` brings an earlier format up to date. Reading leaves a file as it is."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        if not (create or path.is_file()):
            raise UsageError(f"There is no file {path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._open() as database:
            is_new = create and not database.execute("SELECT 1 FROM sqlite_master").fetchall()
            query = "SELECT * FROM pragma_application_id, pragma_user_version"
            application, self._version = database.execute(query).fetchone()
            if application != APPLICATION and not is_new:
                raise UsageError(f"{path} is not a database of measurand's votes.")
            if self._version > VOTES_FORMAT:
                raise UsageError(
                    f"{path} has the format {self._version}, which needs a newer measurand."
                )
            if create and (steps := "".join(_MIGRATIONS[0 if is_new else self._version :])):
                last = f"PRAGMA user_version = {VOTES_FORMAT}"
                database.executescript(f"BEGIN IMMEDIATE; {steps} {last}; COMMIT;")
                self._version = VOTES_FORMAT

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

    def find(self, ballot: str, voter: str, winner: str | None = None) -> Mapping[str, Any] | None:
        with self._open() as database:
            query = "SELECT * FROM ballots WHERE id = ? AND voter = ?"
            row = database.execute(query, (ballot, voter)).fetchone()
        return dict(row) if row and winner in (None, row["winner"]) else None

    def withdraw(self, ballot: str) -> None:
        """It is marked as revised, since the voter has now seen the names."""
        with self._open() as database:
            change = "winner = NULL, voted_at = NULL, revised = 1"
            database.execute(f"UPDATE ballots SET {change} WHERE id = ?", (ballot,))

    def _columns(self) -> str:
        stored = COLUMNS if self._version > 1 else _FIRST_COLUMNS
        return ", ".join(name if name in stored else f"NULL AS {name}" for name in COLUMNS)

    def ballots(self) -> list[dict[str, Any]]:
        with self._open() as database:
            return list(map(dict, database.execute(f"SELECT id, {self._columns()} FROM ballots")))

    def table(self) -> pl.DataFrame:
        query = f"SELECT {self._columns()} FROM ballots WHERE winner IS NOT NULL ORDER BY rowid"
        with self._open() as database:
            return pl.DataFrame(list(map(tuple, database.execute(query))), COLUMNS, orient="row")

    def add_mark(self, mark: Mapping[str, str]) -> None:
        with self._open() as database:
            places = ", ".join(f":{name}" for name in MARKS)
            database.execute(f"INSERT INTO marks VALUES ({places})", dict(mark))

    def remove_mark(self, id_: str) -> None:
        with self._open() as database:
            database.execute("DELETE FROM marks WHERE id = ?", (id_,))

    def marks(self) -> pl.DataFrame:
        """With the columns of a marked sheet."""
        with self._open() as database:
            rows = database.execute("SELECT * FROM marks").fetchall() if self._version > 1 else []
        return pl.DataFrame(list(map(tuple, rows)), dict.fromkeys(MARKS, pl.String), orient="row")
