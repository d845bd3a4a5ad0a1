"""Find a model's files and hash them, without importing torch or transformers."""

import json
import math
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measurand.backends.local.parts import AS_PARTS, taking_plain_text
from measurand.core.errors import UsageError
from measurand.core.hashes import digest, file_hash
from measurand.core.storage import cache_database

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
WEIGHTS = (["*.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"])
CODE = "**/*.py"
CODE_NAMED_IN = ("config.json", "tokenizer_config.json")
# Where a processor keeps the chat template, if the tokenizer has none.
PROCESSOR_FILES = ("processor_config.json", "chat_template.json")
TEXT_PART_LOADS_ALONE = ("qwen3_5", "qwen4", "mllama", "emu3", "dots3_note")
HEADER_DTYPES = {"F32": "float32", "BF16": "bfloat16", "F16": "float16"}
# Written beside the weights by trainers and evaluations; no reply depends on them.
BYSTANDERS = ["*results.json", "trainer_state.json", "result.json", "manifest.json"]
# A file this fresh could change again within one tick of the file system's clock.
SETTLED_NS = 2 * 10**9


@dataclass(frozen=True)
class Checkpoint:
    """A folder of weights. `base` is the model under it, if it is a PEFT adapter.

    If `trusted`, the code that comes with it may run, and is among the hashed files.
    """

    folder: Path
    revision: str | None
    stamps: dict[Path, str]
    hashes: dict[str, str]
    base: "Checkpoint | None"
    trusted: bool = False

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
            return taking_plain_text(file.read_text(encoding="utf-8"))
        template = read_json(folder / "tokenizer_config.json").get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        for name in PROCESSOR_FILES:
            template = template or read_json(folder / name).get("chat_template")
        return taking_plain_text(template) if template else None

    def start_token(self) -> str | None:
        """What stands before an empty prompt, and before every prompt if the tokenizer adds it."""
        config = read_json(self.tokenizer_folder / "tokenizer_config.json")
        token = config.get("bos_token") or config.get("eos_token")
        return token.get("content") if isinstance(token, dict) else token

    def config(self) -> dict[str, Any]:
        return self.base.config() if self.base else read_json(self.folder / "config.json")

    def tensors(self) -> dict[str, tuple[str, int]]:
        """The type and the number of values of each weight, from the safetensors' headers."""
        from safetensors import SafetensorError, safe_open

        tensors = {}
        for file in sorted(self.folder.glob("*.safetensors")):
            try:
                with safe_open(file, framework="numpy") as weights:
                    for name in weights.keys():  # noqa: SIM118  (it cannot be iterated)
                        header = weights.get_slice(name)
                        tensors[name] = header.get_dtype(), math.prod(header.get_shape())
            except SafetensorError as error:
                raise UsageError(f"Cannot load the model in {self.folder}: {error}") from error
        return tensors

    def adapts_whole_model(self) -> bool:
        """Whether it is an adapter that was trained on an image-text model, not its text part."""
        return self.base is not None and any(".language_model." in name for name in self.tensors())

    def needs_new_replies(self) -> bool:
        """Whether a cache from version 0.1 may hold wrong replies of this kind of model.

        It gave Llama 4 a wrong attention temperature, left some adapters unapplied, let some chat
        templates drop the question, and padded BART-style decoders, which take no positions.
        """
        config = self.config()
        kind, classes = str(config.get("model_type")), config.get("architectures") or ()
        return (
            kind.startswith("llama4")
            or ("decoder_layers" in config and any(x.endswith("ForCausalLM") for x in classes))
            or (kind.startswith(TEXT_PART_LOADS_ALONE) and self.adapts_whole_model())
            or (self.chat_template() or "").startswith(AS_PARTS)
        )

    def saved_dtype(self) -> str | None:
        if self.base is not None:
            return self.base.saved_dtype()
        config = self.config()
        for part in (config, config.get("text_config") or {}):
            if dtype := part.get("dtype") or part.get("torch_dtype"):
                return str(dtype)
        values: Counter[str] = Counter()
        for kind, count in self.tensors().values():
            if kind in HEADER_DTYPES:
                values[HEADER_DTYPES[kind]] += count
        return max(values, key=values.__getitem__, default=None)

    def is_unchanged(self) -> bool:
        same = all(file.exists() and _stamp(file) == old for file, old in self.stamps.items())
        return same and (self.base is None or self.base.is_unchanged())


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from error


def find_checkpoint(model: str, *, with_weights: bool = True, trusted: bool = False) -> Checkpoint:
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
            "adapter_config.json, and weights as safetensors or pytorch_model.bin. For GGUF "
            "weights, start llama-server and use -m openai:NAME --base-url URL."
        )
    base = None
    if adapter:
        if not (name := adapter.get("base_model_name_or_path")):
            raise UsageError(f"Set base_model_name_or_path in {folder / 'adapter_config.json'}.")
        pinned = adapter.get("revision")
        name = f"{name}@{pinned}" if pinned else name
        base = find_checkpoint(name, with_weights=with_weights, trusted=trusted)
    files = weights | (_matching(folder, SMALL_FILES) - _matching(folder, BYSTANDERS))
    names = {file: file.name for file in sorted(files)}
    if trusted:
        if revision:
            _download_code(f"{model.partition('@')[0]}@{revision}")
        names |= _code_files(folder)
    stamps = {file: _stamp(file) for file in names}
    hashes = {names[file]: hashed for file, hashed in _hashes(stamps).items()}
    return Checkpoint(folder, revision, stamps, hashes, base, trusted)


def _code_files(folder: Path) -> dict[Path, str]:
    """With their names. A class such as ORG/REPO--module.Class is in another repository."""
    maps = [read_json(folder / name).get("auto_map") for name in CODE_NAMED_IN]
    sources = {"": folder}
    for name in sorted(set(re.findall(r'"([^"]+?)--', json.dumps(maps, ensure_ascii=False)))):
        sources[f"{name}--"] = Path(name) if Path(name).is_dir() else _download_code(name)
    return {
        file: prefix + file.relative_to(source).as_posix()
        for prefix, source in sources.items()
        for file in sorted(source.glob(CODE))
    }


def has_weights_on_disk(model: str) -> bool:
    folder = find_checkpoint(model, with_weights=False).folder
    return any(_matching(folder, patterns) for patterns in WEIGHTS)


def _matching(folder: Path, patterns: list[str]) -> set[Path]:
    return {file for pattern in patterns for file in folder.glob(pattern)}


def _download(model: str, formats: Sequence[list[str]]) -> Path:
    if model.startswith((".", "/", "~")):
        raise UsageError(f"There is no folder {model}.")
    for weights in formats:
        # What is left out are other formats of the same weights.
        folder = _snapshot(model, SMALL_FILES + weights, ignored=["*/*", "consolidated*"])
        if _matching(folder, weights):
            break
    return folder


def _download_code(model: str) -> Path:
    return _snapshot(model, ["*.py"], ignored=[])


def _snapshot(model: str, patterns: list[str], *, ignored: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class FleetingBar(tqdm):
        """Shows only for a download that takes a while, and then goes away."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"delay": 1, "leave": False}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

    name, _, revision = model.partition("@")
    try:
        snapshot = snapshot_download(
            name,
            revision=revision or None,
            allow_patterns=patterns,
            ignore_patterns=ignored,
            tqdm_class=FleetingBar,
        )
    except Exception as error:  # The hub client raises its HTTP library's errors too.
        cause = " ".join(str(error).split())
        raise UsageError(
            f"{model} is not a folder, and the hub did not serve it. Check the name, and for "
            f"a gated model run 'hf auth login'. The hub said: {cause}"
        ) from error
    return Path(snapshot)


def _stamp(file: Path) -> str:
    # The change time moves even when a copy restores the size and the modification time.
    stat = file.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


def _hashes(stamps: dict[Path, str]) -> dict[Path, str]:
    schema = "CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT, hash TEXT)"
    hashes = {}
    with cache_database("file-hashes", version=1, schema=schema) as database:
        for file, stamp in stamps.items():
            key = (str(file.resolve()), stamp)
            query = database.execute("SELECT hash FROM files WHERE path = ? AND stamp = ?", key)
            if rows := query.fetchall():
                hashes[file] = rows[0][0]
                continue
            settled = time.time_ns() - file.stat().st_ctime_ns > SETTLED_NS
            hashes[file] = file_hash(file)
            if settled:
                with database:
                    database.execute("REPLACE INTO files VALUES (?, ?, ?)", (*key, hashes[file]))
    return hashes
