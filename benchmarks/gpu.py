"""Check the engine on a GPU, and time it beside batched transformers. Takes under eight minutes.

It needs torch, transformers and NumPy, and no network or install: run `python -m benchmarks.gpu`
in a checkout. The models have real shapes and random weights. `--small` runs on a CPU.
"""

import argparse
import gc
import logging
import random
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import transformers

# Empty packages, so that the engine imports without the rest and its dependencies.
for _name in ("measurand", "measurand.core", "measurand.backends", "measurand.backends.local"):
    _package = sys.modules.setdefault(_name, ModuleType(_name))
    _package.__path__ = [str(Path(__file__).parents[1].joinpath("src", *_name.split(".")))]

from measurand.backends.local.engine import Engine  # noqa: E402
from measurand.backends.local.jobs import GenerateJob, Job, ScoreJob, Tokens  # noqa: E402
from measurand.backends.local.sizes import GIB, GUESSES, Sizes  # noqa: E402

SECONDS = 400
# In bfloat16 rounding moves both paths, so ours is held to a multiple of the plain path's error.
FLOAT32_TOLERANCE, BFLOAT16_FACTOR = 1e-3, 3
SIZES = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads"
EXPERTS = {"num_experts": 64, "num_experts_per_tok": 8}
HYBRID = {"full_attn_idxs": [2, 5, 8, 10, 12, 14]}
# The shapes of Llama 3.2 1B, LFM2 1.2B, OLMoE 1B-7B and Qwen3 8B.
MODELS: dict[str, tuple[str, tuple[int, ...], int, dict[str, Any]]] = {
    "dense-1b": ("llama", (128_256, 2048, 8192, 16, 32), 8, {"tie_word_embeddings": True}),
    "hybrid": (
        "lfm2",
        (65_536, 2048, 12_288, 16, 32),
        8,
        HYBRID,
    ),
    "experts": ("olmoe", (50_304, 2048, 1024, 16, 16), 16, EXPERTS),
    "dense-8b": ("qwen3", (151_936, 4096, 12_288, 36, 32), 8, {}),
}
HEADER = """\
| Model | Path | Error, float32 | Error, bfloat16 | Scoring, s | Ratio | Writing, s | Ratio | GB |
|---|---|---|---|---|---|---|---|---|"""
rng = random.Random(0)


def build(name: str, device: str, dtype: torch.dtype, *, small: bool, layers: int = 0) -> Any:
    kind, sizes, kv_heads, more = MODELS[name]
    shape = dict(zip(SIZES.split(), (512, 64, 64, 4, 4) if small else sizes, strict=True))
    shape["num_hidden_layers"] = layers or shape["num_hidden_layers"]
    shape |= {"num_key_value_heads": 2 if small else kv_heads, "max_position_embeddings": 8192}
    shape |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
    torch.manual_seed(0)
    with torch.device(device):
        config = transformers.AutoConfig.for_model(kind, **shape, **more)
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def tokens(count: int) -> Tokens:
    return tuple(rng.randrange(2, 512) for _ in range(count))


def prompts(count: int, shots: int) -> list[Tokens]:
    shared = tokens(shots)
    return [shared + tokens(rng.randrange(shots // 10, shots // 5)) for _ in range(count)]


def engine_for(model: Any, *, tree: bool = True) -> Engine:
    # On a CPU, the usual sizes would need psutil.
    sizes = None if model.device.type == "cuda" else Sizes(1024, 128, 64, GIB, guesses=GUESSES)
    return Engine(model, tree=tree, sizes=sizes)


def outcomes(engine: Engine, jobs: Sequence[Job]) -> list[Any]:
    found = dict(pair for done in engine.run(jobs) for pair in done)
    return [found[index] for index in range(len(jobs))]


def logprobs(model: Any, jobs: Sequence[ScoreJob], *, tree: bool) -> torch.Tensor:
    return torch.tensor([x.logprobs for x in outcomes(engine_for(model, tree=tree), jobs)])


@torch.inference_mode()
def greedy_shortfall(model: Any, asked: Sequence[Tokens]) -> float:
    """How far below the likeliest token any generated one is, by a single pass over the text."""
    written, worst = outcomes(engine_for(model), [GenerateJob(x, 24) for x in asked]), 0.0
    for prompt, generation in zip(asked, written, strict=True):
        fed = torch.tensor([(*prompt, *generation.tokens[:-1])], device=model.device)
        logits = model(fed).logits[0, len(prompt) - 1 :].float()
        chosen = logits[range(len(logits)), generation.tokens]
        worst = max(worst, float((logits.amax(-1) - chosen).max()))
    return worst


def check(name: str, options: argparse.Namespace) -> tuple[list[str], bool]:
    """On four layers, so that every model fits in float32."""
    model = build(name, options.device, torch.float32, small=options.small, layers=4)
    asked = prompts(12, 300)
    jobs = [ScoreJob(prompt, tokens(4)) for prompt in asked]
    exact = logprobs(model, jobs, tree=False)
    full = float((logprobs(model, jobs, tree=True) - exact).abs().max())
    full = max(full, greedy_shortfall(model, asked))
    support = engine_for(model).support
    model.to(torch.bfloat16)
    ours, plain = (
        float((logprobs(model, jobs, tree=x) - exact).abs().mean()) for x in (True, False)
    )
    path = "tree" if support.longest else "forks" if support.can_fork else "plain"
    is_right = full <= FLOAT32_TOLERANCE and ours <= BFLOAT16_FACTOR * plain
    return [path, f"{full:.1e}", f"{ours:.1e} / {plain:.1e}"], is_right and path != "plain"


@torch.inference_mode()
def batched(model: Any, asked: Sequence[Tokens], size: int, new_tokens: int) -> None:
    ordered = sorted(asked, key=len)
    for start in range(0, len(ordered), size):
        part = ordered[start : start + size]
        ids = torch.tensor([(0,) * (len(part[-1]) - len(x)) + x for x in part], device=model.device)
        mask = (ids > 0).long()
        if new_tokens:
            model.generate(ids, attention_mask=mask, max_new_tokens=new_tokens, do_sample=False)
        else:
            logits = model(ids, attention_mask=mask, logits_to_keep=1, use_cache=False).logits
            logits.log_softmax(-1)[:, 0, 5].tolist()


def seconds(call: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    try:
        call(*arguments)
    except torch.OutOfMemoryError:
        return float("inf")
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def timings(name: str, options: argparse.Namespace) -> list[str]:
    """Five shared shots and a question. transformers has the better of two batch sizes."""
    dtype = torch.float32 if options.small else torch.bfloat16
    model = build(name, options.device, dtype, small=options.small)
    engine, cells = engine_for(model), []
    # Random weights repeat themselves, which would flatter guessing ahead.
    engine.sizes = replace(engine.sizes, guesses=0)
    scored, written, length = (16, 8, 8) if options.small else (256, 64, 64)
    for count, new_tokens in ((scored, 0), (written, length)):
        asked = prompts(count, 500)
        jobs = [GenerateJob(x, new_tokens) if new_tokens else ScoreJob(x, (5,)) for x in asked]
        outcomes(engine, jobs[:2])
        batched(model, asked[:2], 2, min(new_tokens, 2))
        ours = seconds(outcomes, engine, jobs)
        theirs = min(seconds(batched, model, asked, size, new_tokens) for size in (32, 64))
        cells += [f"{ours:.2f} / {theirs:.2f}", f"{theirs / ours:.1f}x"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"Default: {', '.join(MODELS)}")
    parser.add_argument("--small", action="store_true", help="Tiny models, to try it on a CPU")
    options = parser.parse_args()
    has_gpu = torch.cuda.is_available()
    if not (has_gpu or options.small):
        parser.error("torch finds no GPU; --small runs on the CPU")
    if strange := set(options.models) - set(MODELS):
        parser.error(f"no model {strange.pop()}; choose from {', '.join(MODELS)}")
    logging.disable(logging.WARNING)
    options.device = "cuda" if has_gpu else "cpu"
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{torch.cuda.get_device_name() if has_gpu else 'CPU'}, {versions}")
    print(f"Pairs are measurand / transformers.\n\n{HEADER}", flush=True)
    started, wrong = time.perf_counter(), []
    for name in options.models or MODELS:
        cells = [name]
        try:
            if time.perf_counter() - started > SECONDS:
                raise TimeoutError
            checked, is_right = check(name, options)
            cells += checked
            wrong += [] if is_right else [name]
            cells += timings(name, options)
            cells.append(f"{torch.cuda.max_memory_allocated() / 1e9:.1f}" if has_gpu else "")
        except (torch.OutOfMemoryError, TimeoutError) as error:
            cells.append(f"left out: {type(error).__name__}")
        print(f"| {' | '.join(cells)} |", flush=True)
        gc.collect()
        if has_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
    if wrong:
        sys.exit(f"The fast path is wrong, or was not taken, on: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
