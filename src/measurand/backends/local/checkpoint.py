"""Find a model's files and hash them, without importing torch or transformers."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.hashes import digest, file_hash
from measurand.core.storage import cache_database

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
WEIGHTS = (["*.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"])
# Written beside the weights by trainers and evaluations; no reply depends on them.
BYSTANDERS = ["*results.json", "trainer_state.json", "result.json", "manifest.json"]
# A file this fresh could change again within one tick of the file system's clock.
SETTLED_NS = 2 * 10**9


@dataclass(frozen=True)
class Checkpoint:
    """A folder of weights. `base` is the model under it, if it is a PEFT adapter."""

    folder: Path
    revision: str | None
    stamps: dict[Path, str]
    hashes: dict[str, str]
    base: "Checkpoint | None"

    @property
    def hash(self) -> str:
        return digest(self.hashes, self.base and self.base.hash)

    @property
    def tokenizer_folder(self) -> Path:
        has_tokenizer = any(name.startswith("tokenizer") for name in self.hashes)
        return self.folder if has_tokenizer or self.base is None else self.base.tokenizer_folder

    def chat_template(self) -> str | None:
        folder = self.tokenizer_folder
        if (file := folder / "chat_template.jinja").is_file():
            return file.read_text(encoding="utf-8")
        template = read_json(folder / "tokenizer_config.json").get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        return template or None

    def saved_dtype(self) -> str | None:
        if self.base is not None:
            return self.base.saved_dtype()
        config = read_json(self.folder / "config.json")
        return config.get("dtype") or config.get("torch_dtype")

    def is_unchanged(self) -> bool:
        same = all(file.exists() and _stamp(file) == old for file, old in self.stamps.items())
        return same and (self.base is None or self.base.is_unchanged())


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from error


def find_checkpoint(model: str, *, with_weights: bool = True) -> Checkpoint:
    """`model` is a folder, or a hub name with an optional @revision, downloaded if need be."""
    folder, revision = Path(model).expanduser(), None
    wanted = WEIGHTS if with_weights else ([],)
    if not folder.is_dir():
        folder = _download(model, wanted)
        revision = folder.name
    weights: set[Path] = next(filter(None, (_matching(folder, each) for each in wanted)), set())
    adapter = read_json(folder / "adapter_config.json")
    if (with_weights and not weights) or not (adapter or (folder / "config.json").is_file()):
        raise UsageError(
            f"{model} is not a transformers model or a PEFT adapter: it needs config.json or "
            "adapter_config.json, and weights as safetensors or pytorch_model.bin."
        )
    base = None
    if adapter:
        if not (name := adapter.get("base_model_name_or_path")):
            raise UsageError(f"Set base_model_name_or_path in {folder / 'adapter_config.json'}.")
        pinned = adapter.get("revision")
        base = find_checkpoint(f"{name}@{pinned}" if pinned else name, with_weights=with_weights)
    files = weights | (_matching(folder, SMALL_FILES) - _matching(folder, BYSTANDERS))
    stamps = {file: _stamp(file) for file in sorted(files)}
    return Checkpoint(folder, revision, stamps, _hashes(stamps), base)


def has_weights_on_disk(model: str) -> bool:
    folder = find_checkpoint(model, with_weights=False).folder
    return any(_matching(folder, patterns) for patterns in WEIGHTS)


def _matching(folder: Path, patterns: list[str]) -> set[Path]:
    return {file for pattern in patterns for file in folder.glob(pattern)}


def _download(model: str, formats: Sequence[list[str]]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class FleetingBar(tqdm):
        """Shows only for a download that takes a while, and then goes away."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"delay": 1, "leave": False}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

    if model.startswith((".", "/", "~")):
        raise UsageError(f"There is no folder {model}.")
    name, _, revision = model.partition("@")
    for weights in formats:
        try:
            snapshot = snapshot_download(
                name,
                revision=revision or None,
                allow_patterns=SMALL_FILES + weights,
                # Other formats of the same weights.
                ignore_patterns=["*/*", "consolidated*"],
                tqdm_class=FleetingBar,
            )
        except Exception as error:  # The hub client raises its HTTP library's errors too.
            cause = " ".join(str(error).split())
            raise UsageError(
                f"{model} is not a folder, and the hub did not serve it. Check the name, and for "
                f"a gated model run 'hf auth login'. The hub said: {cause}"
            ) from error
        if _matching(Path(snapshot), weights):
            break
    return Path(snapshot)


def _stamp(file: Path) -> str:
    # The change time moves even when a copy restores the size and the modification time.
    stat = file.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


def _hashes(stamps: dict[Path, str]) -> dict[str, str]:
    schema = "CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT, hash TEXT)"
    hashes = {}
    with cache_database("file-hashes", version=1, schema=schema) as database:
        for file, stamp in stamps.items():
            key = (str(file.resolve()), stamp)
            query = database.execute("SELECT hash FROM files WHERE path = ? AND stamp = ?", key)
            if rows := query.fetchall():
                hashes[file.name] = rows[0][0]
                continue
            settled = time.time_ns() - file.stat().st_ctime_ns > SETTLED_NS
            hashes[file.name] = file_hash(file)
            if settled:
                with database:
                    database.execute(
                        "REPLACE INTO files VALUES (?, ?, ?)", (*key, hashes[file.name])
                    )
    return hashes
