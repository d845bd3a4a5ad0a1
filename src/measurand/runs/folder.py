"""The run folder: manifest.json, observations.parquet, result.json and report.html."""

import json
import logging
import platform
import re
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import RESULT_FORMAT, Estimate, Finding, Result, Run
from measurand.core.version import __version__
from measurand.files.sources import Source, is_folder
from measurand.runs.observations import with_every_column

RUN_FORMAT = 1
MANIFEST, OBSERVATIONS, RESULT, REPORT = FILES = (
    "manifest.json",
    "observations.parquet",
    "result.json",
    "report.html",
)
# The study of a folder that holds several runs.
EXPERIMENT = "experiment"
# By command, the tables of a folder whose manifest lists none.
_UNLISTED_TABLES = {
    "gate": "measurements",
    "judge": "verdicts",
    **dict.fromkeys(("survey", "personality"), "respondents"),
    "risk": "scores",
    "health": "items",
}
LIBRARIES = (
    *("torch", "transformers", "tokenizers", "peft", "datasets", "lm_eval", "polars"),
    *("latex2sympy2_extended", "sympy", "sacrebleu", "openai", "anthropic", "ray"),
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


def refuse_others_files(folder: Path, tables: Iterable[Path] = ()) -> None:
    """Where a run would write, only a file that one of our manifests vouches for may stand."""
    old = manifest_in(folder)
    has_our_manifest = {"format", "id"} <= old.keys() and "measurand" in old.get("versions", ())
    files = [folder / name for name in FILES]
    ours = [*files, *_table_files(folder, old)] if has_our_manifest else []
    if others := [file.name for file in (*files, *tables) if file.exists() and file not in ours]:
        raise UsageError(
            f"{folder} holds {' and '.join(others)}, which a run would replace, and which no run "
            "of measurand wrote. Name another folder with --out."
        )


def new_csv(path: Path, what: str) -> Path:
    """People add corrections and labels to these files, so none is written over."""
    if path.suffix.lower() != ".csv":
        raise UsageError(f"{what} needs a file that ends in .csv, and {path} does not.")
    if path.exists():
        raise UsageError(f"{what} needs a new file, and {path} is already there.")
    prepare(path.parent, flag="a new path")
    return path


def make_room(folder: Path) -> None:
    """For an experiment. An earlier one's summary goes, as it would outlive the runs it sums up."""
    if manifest_in(folder).get("study") == EXPERIMENT:
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
    _keep_other_run(folder, {"id": None, "tables": []})


def manifest_in(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_observations(folder: Path, run: Run) -> Path:
    """Store a run before its analysis, and say where: in `folder`, unless that holds another."""
    place = folder
    if any((folder / name).exists() for name in FILES):
        place = folder / f"unfinished-{_stamp()}"
    with _drafted(folder, {MANIFEST: run.manifest, **_tables(run)}) as draft:
        place.mkdir(exist_ok=True)
        _keep_other_run(place, run.manifest)
        _move_files(draft, place)
    return place


def write_result(folder: Path, place: Path, before: Run, run: Run, result: Result) -> None:
    """Complete the run that `write_observations` put in `place`, as its analysis has left it."""
    stored = _tables(before)
    changed = {name: rows for name, rows in _tables(run).items() if rows is not stored.get(name)}
    with _drafted(folder, {MANIFEST: run.manifest, RESULT: result.to_dict(), **changed}) as draft:
        if place != folder:
            _keep_other_run(folder, run.manifest)
            (folder / REPORT).unlink(missing_ok=True)
            _move_files(place, folder)
            place.rmdir()
        _move_files(draft, folder)


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    with _drafted(folder, {MANIFEST: manifest}) as draft:
        _move_files(draft, folder)


def write_report(folder: Path, page: str) -> None:
    with _drafted(folder, {REPORT: page}) as draft:
        _move_files(draft, folder)


def _tables(run: Run) -> dict[str, pl.DataFrame]:
    further = {f"{name}.parquet": rows for name, rows in run.tables.items()}
    return {OBSERVATIONS: run.observations, **further}


@contextmanager
def _drafted(folder: Path, files: Mapping[str, Any]) -> Iterator[Path]:
    """Files are written aside and then moved in, so a full disk leaves an earlier run whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as temporary:
        for name, content in files.items():
            try:
                _write(Path(temporary, name), content)
            except OSError as error:
                raise OSError(
                    error.errno, error.strerror or str(error), str(folder / name)
                ) from error
        with _uninterrupted():
            yield Path(temporary)


def _write(path: Path, content: Any) -> None:
    if isinstance(content, pl.DataFrame):
        with path.open("wb") as stream:
            content.write_parquet(stream)
    elif isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
        path.write_text(text + "\n", encoding="utf-8")


def _move_files(source: Path, destination: Path) -> None:
    for file in sorted(source.iterdir(), key=lambda file: file.name != MANIFEST):
        file.replace(destination / file.name)


def _stamp() -> str:
    return datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")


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


def is_ours(path: Path) -> bool:
    """A damaged folder is, so that the message says what it lacks."""
    return any((path / name).exists() for name in (MANIFEST, OBSERVATIONS))


def read_run(folder: Path) -> Run:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > RUN_FORMAT:
            raise ValueError(f"its format {manifest['format']} needs a newer measurand")
        observations = with_every_column(pl.read_parquet(folder / OBSERVATIONS, glob=False))
        tables = {
            file.stem: pl.read_parquet(file, glob=False) for file in _table_files(folder, manifest)
        }
        return Run(manifest, observations, tables)
    except (OSError, ValueError, LookupError, TypeError, pl.exceptions.PolarsError) as error:
        raise UsageError(f"{folder} is not a readable run folder: {error}.") from error


def read_scores(folder: Path) -> Run:
    """A run that holds a model's scores on tasks, and not another study or a view of other runs."""
    run = read_run(folder)
    if run.manifest.get("study") == EXPERIMENT:
        raise UsageError(f"{folder} is an experiment's folder. Name one of the runs inside it.")
    if "setup" not in run.manifest:
        is_view = run.manifest.get("study") in (None, "compare")
        what = "is a view of other runs. Name one of those" if is_view else "has no model's score"
        raise UsageError(f"{folder} was written by '{run.manifest.get('command')}', and {what}.")
    return run


def respondents_in(source: Source) -> Source:
    """Where a table of respondents is wanted, a run folder stands for the one that it holds."""
    return source / "respondents.parquet" if is_folder(source) else source


def _table_files(folder: Path, manifest: Mapping[str, Any]) -> list[Path]:
    command = str(manifest.get("study") or manifest.get("command")).partition(" ")[0]
    names = manifest.get("tables", [_UNLISTED_TABLES.get(command)])
    return sorted(file for file in folder.glob("*.parquet") if file.stem in names)


def read_result(folder: Path) -> Result:
    if (folder / OBSERVATIONS).exists() and not (folder / RESULT).exists():
        raise UsageError(
            f"{folder} has observations and no result. Make one with: measurand score {folder}"
        )
    try:
        stored = json.loads((folder / RESULT).read_bytes())
        if stored["format"] > RESULT_FORMAT:
            raise ValueError(f"its format {stored['format']} needs a newer measurand")
        estimates = tuple(Estimate(**fields) for fields in stored["estimates"])
        findings = tuple(Finding(**fields) for fields in stored["findings"])
        return Result(stored["command"], estimates, findings, stored["details"], folder)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{folder} has no readable {RESULT}: {error}.") from error


def _keep_other_run(folder: Path, new: Mapping[str, Any]) -> None:
    """Move aside the files of a different run."""
    old = manifest_in(folder)
    if old and old.get("id") == new["id"]:
        return
    refuse_others_files(folder, _table_files(folder, new))
    if old:
        kept = folder / f"previous-{_stamp()}"
        kept.mkdir()
        # The manifest last, since it is what says that the others are ours.
        for file in (*_table_files(folder, old), *map(folder.joinpath, reversed(FILES))):
            if file.exists():
                file.rename(kept / file.name)
        # An experiment is edited and run again and again, which needs no notice.
        if "label" not in new or new["label"] != old.get("label"):
            log.warning("%s held a different run, which is now in %s.", folder, kept)
