"""Decide which sequences of a model the prefix tree computes correctly."""

import inspect
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from measurand.backends.local.attention import Unsupported
from measurand.backends.local.forks import Forks
from measurand.backends.local.jobs import Job, ScoreJob, Scores
from measurand.backends.local.placement import input_device
from measurand.backends.local.plain import Plain
from measurand.backends.local.row_index import RowIndexWatch
from measurand.backends.local.sizes import Sizes
from measurand.backends.local.walk import Walk

ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
BY_INDEX = "it goes by a token's index in the row, not by its position"
# The nodes of the trial's tree. No dimension of a model is likely to be the same.
TRIAL_TOKENS = 7


@dataclass(frozen=True, slots=True)
class Support:
    """The tree takes sequences of up to `longest` tokens; `reason` says why not longer ones.

    `alone` says that even the plain path cannot pad, because padding would change the result.
    `widest` is the most tokens that one pass of the tree may hold, if there is a limit.
    `looks_ahead` says that a token sees those after it, so only the last one predicts anything.
    `can_fork` says that, off the tree, sequences can go on from a copy of the model's own cache.
    """

    longest: float
    reason: str = ""
    alone: bool = False
    token_bytes: int = 1
    widest: int | None = None
    looks_ahead: bool = False
    can_fork: bool = False


def examine(model: Any) -> Support:
    config = model.config.get_text_config()
    if model.config.is_encoder_decoder:
        return Support(0, "it is an encoder-decoder")
    layers = set(getattr(config, "layer_types", None) or ())
    if getattr(model, "_is_stateful", False) or layers - ATTENTION_LAYERS:
        return Support(0, "it has recurrent or convolutional layers", True, can_fork=_forks(model))
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        return Support(0, "its adapter adds virtual tokens", alone=True)
    rescaled_from = _rescaled_from(config)
    alone = math.isfinite(rescaled_from)
    # Llama 4 scales its queries by their index in the row, but leaves the first so many alone.
    widest = config.floor_scale - 1 if getattr(config, "attn_temperature_tuning", False) else None
    try:
        walk = _trial(model, widest)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # An unknown architecture can fail in any way; the twin is safe.
        reason = str(error) if isinstance(error, Unsupported) else repr(error)
        support = _plain_support(model, reason, alone=alone)
        return replace(support, can_fork=not (alone or support.looks_ahead) and _forks(model))

    limits = [(rescaled_from, "its rotary scaling depends on the length")]
    if widest is not None:
        limits.append((widest, BY_INDEX))
        alone = True
    if chunk := getattr(config, "attention_chunk_size", None):
        limits.append((chunk - 1, "it attends in chunks"))
    window = getattr(config, "sliding_window", None)
    if window and not any(walk.windows) and (not layers or "sliding_attention" in layers):
        limits.append((window, "it applies its sliding window only through a mask"))
    token_bytes = sum(store[:, 0].nbytes for stores in walk.path.layers for store in stores)
    longest, reason = min(limits)
    return Support(longest, reason, alone, token_bytes, widest)


def _rescaled_from(config: Any) -> float:
    """The length beyond which rotary frequencies follow the longest sequence in the batch."""
    rope = getattr(config, "rope_parameters", None) or {}
    for parameters in (rope, *(inner for inner in rope.values() if isinstance(inner, dict))):
        if parameters.get("rope_type") == "longrope":
            return int(parameters["original_max_position_embeddings"])
        if "dynamic" in parameters.get("rope_type", ""):
            return int(config.max_position_embeddings) - 1
    return math.inf


def _tolerance(model: Any) -> float:
    return 1e-2 if model.dtype == torch.float32 else 1.0


def _trial(model: Any, widest: int | None) -> Walk:
    """Check a tiny tree against the plain path, to catch what the configuration does not tell."""
    if not getattr(model, "_supports_attention_backend", False):
        raise Unsupported("its attention cannot be replaced (as with ALiBi)")
    jobs: dict[int, Job] = {0: ScoreJob((5, 6, 7, 8, 9), (10,)), 1: ScoreJob((5, 6, 11), (12, 13))}
    walk = Walk(model, jobs, Sizes(chunk=16, block=4, slots=1, slot_bytes=1), token_bytes=1)
    with RowIndexWatch(TRIAL_TOKENS) as watch:
        ours = dict(pair for done in walk for pair in done)
    if watch.computed_with and (widest or 0) < TRIAL_TOKENS:
        raise Unsupported(BY_INDEX)
    if len(walk.windows) < model.config.get_text_config().num_hidden_layers:
        raise Unsupported("some of its layers have no ordinary attention")
    for ((index, plain),) in Plain(model, jobs, rows=1, tokens=16):
        tree = ours[index]
        assert isinstance(tree, Scores) and isinstance(plain, Scores)
        if not math.dist(tree.logprobs, plain.logprobs) < _tolerance(model):
            raise Unsupported("a trial of the tree disagreed with the plain path")
    return walk


@torch.inference_mode()
def _reads_its_state(model: Any) -> bool:
    """Mamba's scan drops it. A short trial may show that too faintly, but a NaN must come out."""
    tokens = torch.tensor([[5, 6, 7]], device=input_device(model))
    cache = model(input_ids=tokens, use_cache=True).cache
    held = (getattr(layer, "recurrent_states", {}).values() for layer in cache.layers)
    states = [state.fill_(math.nan) for own in held for state in own if state is not None]
    return not states or bool(model(input_ids=tokens, cache=cache).logits.isnan().any())


def _forks(model: Any) -> bool:
    """Some recurrent layers start afresh when given several tokens, whatever their cache holds."""
    if math.isfinite(_rescaled_from(model.config.get_text_config())):
        return False
    stem, others = (
        tuple(range(5, 13)),
        tuple(range(min(200, model.config.get_text_config().vocab_size))),
    )
    jobs: dict[int, Job] = {
        0: ScoreJob((*stem, 20, 21), (22,), others),
        1: ScoreJob((*stem, 30, 31, 32), (33,), others),
    }
    try:
        sizes = Sizes(chunk=64, block=1, slots=2, slot_bytes=1)
        ours = dict(pair for done in Forks(model, jobs, sizes, worthwhile=1) for pair in done)
        if not _reads_its_state(model):
            return False
    except torch.OutOfMemoryError:
        raise
    except Exception:  # An unknown architecture can fail in any way; the twin is safe.
        return False
    gaps: list[float] = []
    for ((index, plain),) in Plain(model, jobs, rows=1, tokens=16):
        forked = ours[index]
        assert isinstance(forked, Scores) and isinstance(plain, Scores)
        gaps += (abs(a - b) for a, b in zip(forked.alternatives, plain.alternatives, strict=True))
    return sum(gaps) / len(gaps) < (1e-4 if model.dtype == torch.float32 else 0.1)


@torch.inference_mode()
def _plain_support(model: Any, reason: str, *, alone: bool) -> Support:
    """Try what the plain path assumes: that neither later tokens nor padding change a logit."""
    device = input_device(model)
    tokens, other_end = torch.tensor([[[5, 6, 7, 8, 9]], [[5, 6, 7, 10, 11]]], device=device)
    expected, changed = (model(input_ids=x, use_cache=False).logits[0] for x in (tokens, other_end))
    looks_ahead = not _agree(model, expected[:3], changed[:3])

    # On the left, as a batch for `generate` is padded.
    padded = torch.nn.functional.pad(tokens, (8, 0))
    mask = (padded > 0).long()
    inputs = {"input_ids": padded, "attention_mask": mask}
    base = getattr(model, "get_base_model", lambda: model)()
    if "position_ids" in inspect.signature(base.forward).parameters:
        inputs["position_ids"] = (mask.cumsum(-1) - 1).clamp(min=0)
    try:
        with RowIndexWatch(padded.shape[1]) as watch:
            last = model(**inputs, use_cache=False).logits[0, -1]
        alone |= watch.computed_with or not _agree(model, last, expected[-1])
    except (ValueError, TypeError):  # It takes no mask, or no positions.
        alone = True
    return Support(0, reason, alone, looks_ahead=looks_ahead)


def _agree(model: Any, first: Tensor, second: Tensor) -> bool:
    difference = first.float().log_softmax(-1) - second.float().log_softmax(-1)
    return bool(difference.nan_to_num(0).abs().max() < _tolerance(model))
