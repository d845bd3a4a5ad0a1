"""Load a checkpoint's tokenizer and weights."""

import logging
import re
import warnings
from typing import Any

import torch
import transformers
from transformers.quantizers import AutoHfQuantizer

from measurand.backends.local.checkpoint import Checkpoint, read_json
from measurand.backends.local.engine import Engine
from measurand.backends.local.load_errors import explaining_failure, needs_trust
from measurand.backends.local.placement import input_device
from measurand.backends.local.tokenizer import load_tokenizer
from measurand.backends.local.tokens import Encoder, window_of
from measurand.backends.local.translate import Translator
from measurand.core.errors import UsageError

log = logging.getLogger(__name__)

CAUSAL, SEQ2SEQ = "AutoModelForCausalLM", "AutoModelForSeq2SeqLM"
# Given no image or sound, these compute what their text model does.
MULTIMODAL = ("AutoModelForImageTextToText", "AutoModelForMultimodalLM")
QUANTISATION_SCALE = re.compile(r"[._](weight_scale(_inv)?|scale_weight|scales|SCB|absmax)$")


def load(
    checkpoint: Checkpoint,
    *,
    device: str,
    dtype: str,
    tree: bool,
    window: int | None,
    split: bool = False,
) -> tuple[Translator, Engine]:
    _check_device(device)
    bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = load_tokenizer(checkpoint)
        with explaining_failure(checkpoint):
            model = _model(checkpoint, "auto" if split else device, getattr(torch, dtype))
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UsageError(f"{checkpoint.tokenizer_folder} has no tokenizer. Save one beside it.")
    if split and {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):
        log.warning("The model does not fit on the GPUs. Fetching the rest for each pass is slow.")
    translator = translator_for(model, tokenizer, window)
    # The engine's trial is the first forward pass, where outdated or quantised layers fail.
    with explaining_failure(checkpoint):
        return translator, Engine(model, tree=tree, owned=True)


def translator_for(model: Any, tokenizer: Any, window: int | None) -> Translator:
    longest = window_of(model.config, tokenizer)
    if window and window > longest:
        raise UsageError(f"--window {window} is more than this model's {longest} tokens.")
    encoder = Encoder(tokenizer, seq2seq=model.config.is_encoder_decoder)
    return Translator(encoder, window or longest, end_tokens(model, tokenizer))


def end_tokens(model: Any, tokenizer: Any) -> frozenset[int]:
    """Chat models often end a turn with a token that only their generation settings name."""
    named = model.generation_config.eos_token_id
    tokens = [tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])]
    return frozenset(token for token in tokens if token is not None)


def _check_device(device: str) -> None:
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise UsageError(f"Cannot use --device {device}: {cause}. Try --device cpu.") from error


def _model(checkpoint: Checkpoint, device: str, dtype: torch.dtype, *, whole: bool = False) -> Any:
    """With `whole`, an image-text model keeps its other parts, and so its weights' names."""
    if checkpoint.base is not None:
        base = _model(checkpoint.base, device, dtype, whole=checkpoint.adapts_whole_model())
        return _adapted(base, checkpoint, dtype)
    folder, trusted = checkpoint.folder, checkpoint.trusted
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
    for part in (config, config.get_text_config()):
        settings = getattr(part, "quantization_config", None)
        if settings and not AutoHfQuantizer.supports_quant_method(settings):
            # It would read the stored numbers as ordinary weights.
            raise ValueError("transformers does not know how its weights are stored")
    model, report = _auto_class(config, whole=whole).from_pretrained(
        folder, dtype=dtype, device_map=device, output_loading_info=True, trust_remote_code=trusted
    )
    if missing := sorted(report["missing_keys"]):
        # transformers would fill them at random, and the scores would mean nothing.
        raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
    if scales := sorted(filter(QUANTISATION_SCALE.search, report["unexpected_keys"])):
        raise ValueError(f"its weights are quantised, and transformers would ignore {scales[0]}")
    if getattr(config, "auto_map", None) and not trusted:
        log.warning(
            "%s has code of its own, which only --trust-remote-code runs. Using transformers' %s.",
            *(folder, type(model).__name__),
        )
    # A checkpoint may bring its own way to choose tokens, and here the settings decide that.
    vars(model).pop("generate", None)
    return model.eval()


def _auto_class(config: Any, *, whole: bool) -> Any:
    names = [SEQ2SEQ] if config.is_encoder_decoder else [CAUSAL, *MULTIMODAL]
    if whole:
        names = [*MULTIMODAL, *names]
    for name in names:
        auto = getattr(transformers, name)
        if type(config) in auto._model_mapping or name in (getattr(config, "auto_map", None) or {}):
            return auto
    raise ValueError(f"transformers has no {config.model_type} model that writes text from text")


def _adapted(base: Any, checkpoint: Checkpoint, dtype: torch.dtype) -> Any:
    from peft import PeftModel

    config = read_json(checkpoint.folder / "adapter_config.json")
    if config.get("megatron_config") and not checkpoint.trusted:
        # PEFT would import whichever module the adapter names.
        raise needs_trust(checkpoint.folder)
    with warnings.catch_warnings():
        # PEFT would go on, and the scores would be the base model's.
        warnings.filterwarnings("error", ".*missing adapter keys")
        adapted = PeftModel.from_pretrained(
            base, checkpoint.folder, torch_device=str(input_device(base))
        )
    # Merging is free of cost per token, but rounds the update away in half precision.
    is_exact = dtype == torch.float32 and not getattr(base, "is_quantized", False)
    if config.get("peft_type") == "LORA" and is_exact:
        adapted = adapted.merge_and_unload()
    return adapted.eval()
