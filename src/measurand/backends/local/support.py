"""Decide which sequences of a model the prefix tree computes correctly."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from measurand.backends.local.attention import Unsupported
from measurand.backends.local.jobs import Job, ScoreJob, Scores
from measurand.backends.local.plain import Plain
from measurand.backends.local.sizes import Sizes
from measurand.backends.local.walk import Walk

ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}


@dataclass(frozen=True, slots=True)
class Support:
    """The tree takes sequences of up to `longest` tokens; `reason` says why not longer ones.

    `alone` says that even the plain path cannot pad, because padding would change the result.
    """

    longest: float
    reason: str = ""
    alone: bool = False
    token_bytes: int = 1


def examine(model: Any) -> Support:
    config = model.config.get_text_config()
    if model.config.is_encoder_decoder:
        return Support(0, "it is an encoder-decoder")
    layers = set(getattr(config, "layer_types", None) or ())
    if getattr(model, "_is_stateful", False) or layers - ATTENTION_LAYERS:
        return Support(0, "it has recurrent or convolutional layers", alone=True)
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        return Support(0, "its adapter adds virtual tokens", alone=True)
    rescaled_from = _rescaled_from(config)
    alone = math.isfinite(rescaled_from)
    if not getattr(model, "_supports_attention_backend", False):
        return Support(0, "its attention cannot be replaced (as with ALiBi)", alone)
    try:
        walk = _trial(model)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # An unknown architecture can fail in any way; the twin is safe.
        return Support(0, str(error) if isinstance(error, Unsupported) else repr(error), alone)

    limits = [(rescaled_from, "its rotary scaling depends on the length")]
    if chunk := getattr(config, "attention_chunk_size", None):
        limits.append((chunk - 1, "it attends in chunks"))
    window = getattr(config, "sliding_window", None)
    if window and not any(walk.windows) and (not layers or "sliding_attention" in layers):
        limits.append((window, "it applies its sliding window only through a mask"))
    token_bytes = sum(store[:, 0].nbytes for stores in walk.path.layers for store in stores)
    longest, reason = min(limits)
    return Support(longest, reason, alone, token_bytes)


def _rescaled_from(config: Any) -> float:
    """The length beyond which rotary frequencies follow the longest sequence in the batch."""
    rope = getattr(config, "rope_parameters", None) or {}
    for parameters in (rope, *(inner for inner in rope.values() if isinstance(inner, dict))):
        if parameters.get("rope_type") == "longrope":
            return int(parameters["original_max_position_embeddings"])
        if "dynamic" in parameters.get("rope_type", ""):
            return int(config.max_position_embeddings) - 1
    return math.inf


def _trial(model: Any) -> Walk:
    """Check a tiny tree against the plain path, to catch what the configuration does not tell."""
    jobs: dict[int, Job] = {0: ScoreJob((5, 6, 7, 8, 9), (10,)), 1: ScoreJob((5, 6, 11), (12, 13))}
    walk = Walk(model, jobs, Sizes(chunk=16, block=4, slots=1, slot_bytes=1), token_bytes=1)
    ours = dict(pair for done in walk for pair in done)
    if len(walk.windows) < model.config.get_text_config().num_hidden_layers:
        raise Unsupported("some of its layers have no ordinary attention")
    tolerance = 1e-2 if model.dtype == torch.float32 else 1.0
    for index, plain in next(iter(Plain(model, jobs, rows=2, tokens=16))):
        tree = ours[index]
        assert isinstance(tree, Scores) and isinstance(plain, Scores)
        if not math.dist(tree.logprobs, plain.logprobs) < tolerance:
            raise Unsupported("a trial of the tree disagreed with the plain path")
    return walk
