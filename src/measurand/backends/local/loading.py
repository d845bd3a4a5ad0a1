"""Load a checkpoint's tokenizer and weights."""

from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from measurand.backends.local.checkpoint import Checkpoint, read_json
from measurand.backends.local.engine import Engine
from measurand.backends.local.tokens import Encoder, window_of
from measurand.backends.local.translate import Translator
from measurand.core.errors import UsageError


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
        tokenizer = AutoTokenizer.from_pretrained(checkpoint.tokenizer_folder)
        model = _model(checkpoint, "auto" if split else device, getattr(torch, dtype))
    except Exception as error:  # Each weight format and architecture has error types of its own.
        raise UsageError(f"Cannot load the model in {checkpoint.folder}: {error}") from error
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UsageError(f"{checkpoint.tokenizer_folder} has no tokenizer. Save one beside it.")
    return translator_for(model, tokenizer, window), Engine(model, tree=tree, owned=True)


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


def _model(checkpoint: Checkpoint, device: str, dtype: torch.dtype) -> Any:
    if checkpoint.base is not None:
        from peft import PeftModel

        base = _model(checkpoint.base, device, dtype)
        adapted = PeftModel.from_pretrained(base, checkpoint.folder, torch_device=str(base.device))
        # Merging is free of cost per token, but rounds the update away in half precision.
        is_lora = read_json(checkpoint.folder / "adapter_config.json").get("peft_type") == "LORA"
        return (
            adapted.merge_and_unload() if is_lora and dtype == torch.float32 else adapted
        ).eval()
    config = AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
    kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    model, report = kind.from_pretrained(
        checkpoint.folder, dtype=dtype, device_map=device, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        # transformers would fill them at random, and the scores would mean nothing.
        raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
    return model.eval()
