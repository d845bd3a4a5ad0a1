"""A transformers model that the caller has loaded, as a back end."""

import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from typing import Any
from uuid import uuid4

from torch.distributed.tensor import DTensor
from transformers import Pipeline, PreTrainedModel

from measurand.backends.local.answering import REPLY_VERSION, activity_of, answer_all
from measurand.backends.local.borrowing import in_eval_mode, keeping_random_state
from measurand.backends.local.engine import Engine
from measurand.backends.local.loading import translator_for
from measurand.backends.local.parts import taking_plain_text
from measurand.backends.local.placement import input_device
from measurand.backends.local.template import ChatTemplate
from measurand.backends.protocol import Backend, Batch, Lack, Request
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.settings import Settings

# Where torch.compile, DistributedDataParallel and its like, and TRL's value head keep the model.
_WRAPPED_AS = ("_orig_mod", "module", "pretrained_model")


class LoadedBackend(Backend):
    """`given` is a pipeline, or a model and its tokenizer."""

    shows_template = True

    def __init__(self, given: Any, settings: Settings) -> None:
        model, tokenizer = given if isinstance(given, tuple) else (given, given.tokenizer)
        self.model = _unwrapped(model.model if isinstance(model, Pipeline) else model)
        if tokenizer is None:
            raise UsageError("This pipeline has no tokenizer. Give it as tokenizer=.")
        # Its weights may have left those of the checkpoint, so it must not pass for that.
        self.name = f"{self.model.name_or_path or type(self.model).__name__} (in memory)"
        self.version, self.tree = settings.model_version, settings.engine == "tree"
        self.dtype = str(self.model.dtype).removeprefix("torch.")
        # A copy, since encoding resets a fast tokenizer's truncation and padding.
        self.tokenizer = deepcopy(tokenizer)
        if isinstance(self.tokenizer.chat_template, str):
            self.tokenizer.chat_template = taking_plain_text(self.tokenizer.chat_template)
        template = self.tokenizer.chat_template
        self.chat_template = template.get("default") if isinstance(template, dict) else template
        self.has_chat_template = bool(self.chat_template)
        self.template = ChatTemplate(self.chat_template, settings.thinking, settings.template_arg)
        translator = translator_for(self.model, self.tokenizer, settings.window)
        self.translator = translator.with_template(self.template)
        self.cacheable = bool(self.version)
        self.fingerprint = self._fingerprint() if self.version else digest(uuid4().hex)
        self._engine: Engine | None = None
        self._seconds = {"loading": 0.0, "computing": 0.0}

    def _fingerprint(self) -> str:
        """The version stands for the weights. All else that decides a reply can be seen."""
        model, translator = self.model, self.translator
        adapters = {
            f"{module.active_adapters} {module.disable_adapters}"
            for module in model.modules()
            if isinstance(getattr(module, "disable_adapters", None), bool)
        }
        return digest(
            [REPLY_VERSION, self.name, self.version],
            [model.config.to_json_string(), sorted(adapters), model.device.type, self.dtype],
            [self.tree, translator.window, sorted(translator.end_tokens)],
            [self.chat_template, translator.encoder.start, translator.encoder.adds_bos],
            sorted(self.tokenizer.get_vocab().items()),
            *self.template.fingerprint_parts(),
        )

    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        self.refuse_what_it_lacks(requests)
        started = time.perf_counter()
        try:
            with in_eval_mode(self.model), keeping_random_state(self.model):
                self._engine = self._engine or Engine(self.model, tree=self.tree)
                with closing(answer_all(requests, self.translator, self._engine)) as batches:
                    yield from batches
        finally:
            self._seconds["computing"] += time.perf_counter() - started

    def describe(self) -> Mapping[str, Any]:
        return {
            "in_memory": True,
            "version": self.version,
            "device": str(self.model.device),
            "dtype": self.dtype,
            "chat_template": self.chat_template,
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
        if self._engine is None:
            return {}
        return activity_of(self.translator, self._engine, self._seconds)


def _unwrapped(wrapper: Any) -> Any:
    """The transformers or PEFT model inside, if it can be evaluated as it stands."""
    name = type(wrapper).__name__
    if name == "FullyShardedDataParallel" or any(
        isinstance(weight, DTensor) or hasattr(weight, "ds_id") for weight in wrapper.parameters()
    ):
        raise UsageError(
            "This model's weights are sharded over processes (FSDP or ZeRO 3). "
            "Save a checkpoint, and give its folder."
        )
    children = dict(wrapper.named_children())
    if not isinstance(wrapper, PreTrainedModel):
        for attribute in _WRAPPED_AS:
            if attribute in children:
                return _unwrapped(children[attribute])
    base = wrapper.get_base_model() if hasattr(wrapper, "get_base_model") else wrapper
    if not (isinstance(base, PreTrainedModel) and base.can_generate()):
        raise UsageError(
            f"{name} is not a transformers model that writes text. Load it with "
            "AutoModelForCausalLM, or give a function that takes messages and returns text."
        )
    if input_device(wrapper).type == "meta":
        raise UsageError(f"{name} has no weights in memory: they are on the meta device.")
    return wrapper
