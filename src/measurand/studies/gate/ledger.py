"""The experiments that a protocol file has been frozen as, in a folder beside it.

Each has a folder that is only added to: frozen.json and prompts.jsonl, then the screen's record,
then the confirmation's.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.studies.gate.protocol import Stage

FROZEN_FORMAT = 1
SUFFIX, FROZEN, PROMPTS = ".gate", "frozen.json", "prompts.jsonl"
RECORDS: dict[Stage, str] = {"stimuli": "screen", "confirmation": "confirmation"}


@dataclass(frozen=True)
class Contents:
    """All that decides an experiment: the file, each model's identity, and the prompts' hash."""

    text: str
    models: Mapping[str, Mapping[str, Any]]
    prompts: str

    def as_object(self) -> dict[str, Any]:
        """As it is hashed and stored. A new field must be left out while it has its default."""
        return {"text": self.text, "models": self.models, "prompts": self.prompts}


@dataclass(frozen=True)
class Experiment:
    folder: Path
    contents: Contents
    parent: str | None
    frozen_at: str

    @property
    def hash(self) -> str:
        return digest(self.contents.as_object(), self.parent)

    def record(self, stage: Stage) -> Path:
        return self.folder / RECORDS[stage]

    def describe(self) -> dict[str, Any]:
        return {
            "hash": self.hash,
            "parent": self.parent,
            "frozen_at": self.frozen_at,
            "folder": str(self.folder),
        }


def ledger_of(file: Path) -> Path:
    return file.with_name(file.name + SUFFIX)


def experiments(file: Path) -> list[Experiment]:
    """The oldest first."""
    return [_read(path) for path in sorted(ledger_of(file).glob(f"[0-9]*/{FROZEN}"))]


def nearest(known: Sequence[Experiment], text: str) -> Experiment:
    """The one that `text` was edited from: that with the most lines in common, and the latest."""
    lines = set(text.split("\n"))
    return min(reversed(known), key=lambda x: len(lines ^ set(x.contents.text.split("\n"))))


def shown_before(
    known: Sequence[Experiment], prompts: Sequence[Mapping[str, Any]]
) -> Experiment | None:
    """An experiment that has put one of these confirmation prompts to a model."""
    wanted = {json.dumps(x["prompt"]) for x in prompts if x["stage"] == "confirmation"}
    for experiment in known:
        ran = {stage for stage in RECORDS if experiment.record(stage).exists()}
        if ran:
            ran.add("fitting")
        with (experiment.folder / PROMPTS).open(encoding="utf-8") as lines:
            asked = (x["prompt"] for x in map(json.loads, lines) if x["stage"] in ran)
            if not wanted.isdisjoint(map(json.dumps, asked)):
                return experiment
    return None


def add(
    file: Path, contents: Contents, parent: str | None, prompts: Sequence[Mapping[str, Any]]
) -> Experiment:
    """`parent` is the one that the file names. An earlier freeze of the same file comes first."""
    earlier = experiments(file)
    parent = nearest(earlier, contents.text).hash if earlier else parent
    name = f"{len(earlier) + 1:03}-{digest(contents.as_object(), parent)[:12]}"
    now = datetime.now(UTC).isoformat(timespec="seconds")
    new = Experiment(ledger_of(file) / name, contents, parent, now)
    stored = {"format": FROZEN_FORMAT, "hash": new.hash, "parent": parent, "frozen_at": now}
    with written_once(new.folder) as draft:
        text = json.dumps(stored | contents.as_object(), indent=2)
        (draft / FROZEN).write_text(text + "\n", encoding="utf-8")
        lines = (json.dumps(prompt) + "\n" for prompt in prompts)
        (draft / PROMPTS).write_text("".join(lines), encoding="utf-8")
    return new


@contextmanager
def written_once(folder: Path) -> Iterator[Path]:
    """A draft that becomes `folder` whole, unless another process has written that first."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    aside = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".writing-"))
    try:
        (draft := aside / "draft").mkdir()
        yield draft
        if not folder.exists():
            draft.rename(folder)
    finally:
        shutil.rmtree(aside)


def _read(path: Path) -> Experiment:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FROZEN_FORMAT:
            raise ValueError(f"its format {stored['format']} needs a newer measurand")
        contents = Contents(stored["text"], stored["models"], stored["prompts"])
        experiment = Experiment(path.parent, contents, stored["parent"], stored["frozen_at"])
        if experiment.hash != stored["hash"]:
            raise ValueError("its contents no longer have its hash")
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} cannot be trusted: {error}. Restore it.") from error
    return experiment


def differences(was: Any, now: Any, place: str = "") -> Iterator[str]:
    """The places at which two JSON values differ. Entries of a list count from 1."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            yield from differences(was.get(key), now.get(key), f"{place}.{key}".lstrip("."))
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for number, pair in enumerate(zip(was, now, strict=True), start=1):
            yield from differences(*pair, f"{place}.{number}")
    elif was != now:
        yield place


def first_changed_line(was: str, now: str) -> str:
    lines = enumerate(zip_longest(was.split("\n"), now.split("\n")), start=1)
    number, (old, new) = next((number, pair) for number, pair in lines if pair[0] != pair[1])
    before, after = ("absent" if line is None else repr(line[:120]) for line in (old, new))
    return f"Line {number} was {before}, and is {after}"
