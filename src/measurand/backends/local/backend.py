"""A transformers checkpoint as a back end. Weights and torch load on the first request."""

import gc
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from measurand.backends.local.answering import REPLY_VERSION, activity_of, answer_all
from measurand.backends.local.checkpoint import Checkpoint, find_checkpoint
from measurand.backends.local.devices import best_device, default_dtype
from measurand.backends.local.template import ChatTemplate
from measurand.backends.local.tokens import Encoder
from measurand.backends.local.translate import Translator
from measurand.backends.protocol import Backend, Batch, Lack, Request
from measurand.core.errors import BackendError, require_extra
from measurand.core.hashes import digest
from measurand.core.settings import Settings

if TYPE_CHECKING:
    from measurand.backends.local.engine import Engine


def local_options(settings: Settings) -> dict[str, Any]:
    return {
        "tree": settings.engine == "tree",
        **settings.model_dump(include={"device", "dtype", "window", "thinking", "template_arg"}),
        "trust_remote_code": settings.trust_remote_code,
    }


class LocalBackend(Backend):
    """With `split` or the device "auto", the layers are spread over every visible GPU."""

    shows_template = True

    def __init__(
        self,
        model: str,
        *,
        device: str | None = None,
        dtype: str | None = None,
        tree: bool = True,
        window: int | None = None,
        split: bool = False,
        with_weights: bool = True,
        thinking: str | None = None,
        template_arg: Mapping[str, Any] | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        require_extra("local", "torch", "transformers")
        self.name, self.tree, self.window, self.split = model, tree, window, split
        self.checkpoint = find_checkpoint(
            model, with_weights=with_weights, trusted=trust_remote_code
        )
        if device == "auto":
            device = best_device()
            self.split = device == "cuda"
        self.device = device or best_device()
        self.dtype = dtype or default_dtype(self.device, self.checkpoint.saved_dtype())
        self.has_chat_template = self.checkpoint.chat_template() is not None
        self.template = ChatTemplate(self.checkpoint.chat_template(), thinking, template_arg)
        kind = self.device.partition(":")[0]
        self.fingerprint = digest(
            [REPLY_VERSION, 2] if self.checkpoint.needs_new_replies() else REPLY_VERSION,
            self.checkpoint.hash,
            kind,
            self.dtype,
            tree,
            window,
            *self.template.fingerprint_parts(),
        )
        self._seconds = {"loading": 0.0, "computing": 0.0}

    def describe(self) -> Mapping[str, Any]:
        checkpoint, base = self.checkpoint, self.checkpoint.base
        return {
            "revision": checkpoint.revision,
            "weights_hash": checkpoint.hash,
            "files": checkpoint.hashes,
            "base": base and {"revision": base.revision, "files": base.hashes},
            "device": self.device,
            "dtype": self.dtype,
            "chat_template": checkpoint.chat_template(),
            "start_token": checkpoint.start_token(),
            **self.template.describe(),
        }

    def fingerprint_for(self, request: Request) -> str:
        return self.template.fingerprint_for(request, self.fingerprint)

    def lacks(self, request: Request) -> Lack | None:
        return self.template.lacks(request)

    def why_no_tools(self) -> str:
        return self.template.why_no_tools()

    def thinks(self, request: Request) -> bool:
        return self.template.thinks(request.context)

    def cautions(self) -> Mapping[str, str]:
        return self.template.cautions()

    def activity(self) -> Mapping[str, Any]:
        if "_loaded" not in vars(self):
            return {}
        return activity_of(*self._loaded, self._seconds)

    def release(self) -> None:
        vars(self).pop("_loaded", None)
        gc.collect()

    @cached_property
    def _loaded(self) -> "tuple[Translator, Engine]":
        started = time.perf_counter()
        from measurand.backends.local.loading import load

        translator, engine = load(
            self.checkpoint,
            device=self.device,
            dtype=self.dtype,
            tree=self.tree,
            window=self.window,
            split=self.split,
        )
        self._seconds["loading"] = time.perf_counter() - started
        return translator.with_template(self.template), engine

    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        self.refuse_what_it_lacks(requests)
        translator, engine = self._loaded
        started = time.perf_counter()
        try:
            for batch in answer_all(requests, translator, engine):
                # Weights are mapped from their file, so a rewrite changes the running model.
                if not self.checkpoint.is_unchanged():
                    raise BackendError(f"The files of {self.name} changed during the run.")
                yield batch
        finally:
            self._seconds["computing"] += time.perf_counter() - started


def chat_renderer(
    checkpoint: Checkpoint, template: ChatTemplate | None = None
) -> Callable[..., str] | None:
    """What applies any chat template to a context, and any tools. Loads no weights."""
    if checkpoint.chat_template() is None:
        return None
    from measurand.backends.local.tokenizer import load_tokenizer

    return Encoder(load_tokenizer(checkpoint), seq2seq=False, template=template).shown
