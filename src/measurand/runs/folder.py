"""The run folder: manifest.json, observations.parquet, result.json and report.html."""

import json
import logging
import platform
import re
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import RESULT_FORMAT, Estimate, Finding, Result
from measurand.core.version import __version__
from measurand.runs.observations import SCHEMA

RUN_FORMAT = 1
MANIFEST, OBSERVATIONS, RESULT, REPORT = FILES = (
    "manifest.json",
    "observations.parquet",
    "result.json",
    "report.html",
)
# The tables that some studies add.
MEASUREMENTS, VERDICTS, RESPONDENTS, SCORES, ITEMS = EXTRAS = (
    "measurements.parquet",
    "verdicts.parquet",
    "respondents.parquet",
    "scores.parquet",
    "items.parquet",
)
LIBRARIES = (
    *("torch", "transformers", "tokenizers", "peft", "datasets", "lm_eval", "polars"),
    *("math_verify", "sacrebleu", "openai", "anthropic", "ray"),
)
# The parts of a manifest that say when and where it was written, and not what was measured.
STAMPS = ("format", "id", "created", "versions", "platform", "directory")

log = logging.getLogger(__name__)


def new_manifest(design: Mapping[str, Any], *, outcome: object = None) -> dict[str, Any]:
    """`design` is what decides the result. With the same `outcome`, it gets the same id."""
    versions = {"measurand": __version__, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return {
        "format": RUN_FORMAT,
        "id": digest(design, outcome)[:12],
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **design,
        "versions": versions,
        "platform": platform.platform(),
        # Where the relative paths of tasks and models start from.
        "directory": str(Path.cwd()),
    }


def default_folder(*names: str) -> Path:
    parts = [re.sub(r"[^\w.-]+", "-", name).strip("-.")[:40] for name in names]
    return Path("runs", "_".join(parts))


def prepare(folder: Path, *, flag: str = "--out") -> None:
    """Find out now, not after the model has run, that the folder cannot be written."""
    if any(place.suffix == ".gate" for place in folder.resolve().parents):
        raise UsageError(f"{folder} is in a gate's folder of decisions. Name another with {flag}.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UsageError(
            f"Cannot write in {folder}: {error.strerror}. Choose another place with {flag}."
        ) from error


def write_run(
    folder: Path,
    manifest: Mapping[str, Any],
    table: pl.DataFrame,
    result: Result,
    report: str,
    extra: Mapping[str, pl.DataFrame],
) -> None:
    """Files are written aside and then moved in, so a full disk leaves an earlier run whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as temporary:
        draft = Path(temporary)
        for name, content in ((MANIFEST, manifest), (RESULT, result.to_dict())):
            text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
            (draft / name).write_text(text + "\n", encoding="utf-8")
        for name, rows in {OBSERVATIONS: table, **extra}.items():
            with (draft / name).open("wb") as stream:
                rows.write_parquet(stream)
        (draft / REPORT).write_text(report, encoding="utf-8")
        with _uninterrupted():
            _keep_other_run(folder, manifest["id"])
            for name in (*FILES, *extra):
                (draft / name).replace(folder / name)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, which would leave the files of one run in two places."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = list[int]()
    usual = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if pressed:
        signal.raise_signal(signal.SIGINT)


def read_run(folder: Path) -> tuple[dict[str, Any], pl.DataFrame]:
    """A run's manifest and observations."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > RUN_FORMAT:
            raise ValueError(f"its format {manifest['format']} needs a newer measurand")
        table = pl.read_parquet(folder / OBSERVATIONS, glob=False)
        # A format may gain columns, which are null in the folders that lack them.
        absent = {name: pl.lit(None, kind) for name, kind in SCHEMA.items() if name not in table}
        return manifest, table.with_columns(**absent)
    except (OSError, ValueError, LookupError, TypeError, pl.exceptions.PolarsError) as error:
        raise UsageError(f"{folder} is not a readable run folder: {error}.") from error


def read_result(folder: Path) -> Result:
    try:
        stored = json.loads((folder / RESULT).read_bytes())
        if stored["format"] > RESULT_FORMAT:
            raise ValueError(f"its format {stored['format']} needs a newer measurand")
        estimates = tuple(Estimate(**found) for found in stored["estimates"])
        findings = tuple(Finding(**found) for found in stored["findings"])
        return Result(stored["command"], estimates, findings, stored["details"], folder)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{folder} has no readable {RESULT}: {error}.") from error


def _keep_other_run(folder: Path, new_id: str) -> None:
    present = [name for name in (*FILES, *EXTRAS) if (folder / name).exists()]
    with suppress(OSError, ValueError, LookupError, TypeError):
        if json.loads((folder / MANIFEST).read_bytes())["id"] == new_id:
            return
    if present:
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")
        kept = folder / f"previous-{stamp}"
        kept.mkdir()
        for name in present:
            (folder / name).rename(kept / name)
        log.warning("%s held a different run, which is now in %s.", folder, kept)
