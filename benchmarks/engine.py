"""The engine beside a bare matrix product and llama.cpp, and its growth with the work."""

import argparse
import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from statistics import median

import psutil
import torch

from benchmarks.rows import MODEL
from measurand.backends.local.checkpoint import find_checkpoint
from measurand.backends.local.engine import Engine
from measurand.backends.local.jobs import GenerateJob, Job, ScoreJob, Tokens
from measurand.backends.local.loading import load
from measurand.backends.local.tree import Tree

rng = random.Random(0)


def tokens(count: int) -> Tokens:
    return tuple(rng.randrange(10, 30_000) for _ in range(count))


def like_mmlu(items: int) -> list[Job]:
    """Five shots that all share, then a question: about the lengths of high_school_biology."""
    shots = tokens(480)
    return [ScoreJob(shots + tokens(72), (5,)) for _ in range(items)]


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def time_jobs(engine: Engine, jobs: Sequence[Job]) -> float:
    return seconds(lambda: list(engine.run(jobs)))


def bare_product() -> float:
    """FLOP/s of the faster of the default library and oneDNN, at its best of ten."""
    a = torch.randn(2048, 2048)
    packed = torch.ops.mkldnn._reorder_linear_weight(a, None)
    one_dnn = torch.ops.mkldnn._linear_pointwise
    products = (lambda: a @ a, lambda: one_dnn(a, packed, None, "none", [], ""))
    return 2 * 2048**3 / min(seconds(product) for product in products for _ in range(10))


def share(engine: Engine, _: argparse.Namespace) -> None:
    """Counts needed work only: no masked-out attention, and the head where it is read."""
    jobs, model, config = like_mmlu(50), engine.model, engine.model.config
    tree = Tree(dict(enumerate(jobs)))
    head = model.get_output_embeddings().weight.numel()
    linear = sum(m.weight.numel() for m in model.modules() if isinstance(m, torch.nn.Linear))
    attention = 4 * config.hidden_size * config.num_hidden_layers * int((tree.depths + 1).sum())
    work = 2 * (linear - head) * len(tree) + 2 * head * len(jobs) + attention
    pairs = [(work / time_jobs(engine, jobs), bare_product()) for _ in range(3)]
    ours, bare = (median(column) for column in zip(*pairs, strict=True))
    print(f"share: {ours / 1e9:.0f} of {bare / 1e9:.0f} GFLOP/s, {ours / bare:.0%}")


def growth(engine: Engine, _: argparse.Namespace) -> None:
    process = psutil.Process()
    for items in (40, 400):
        jobs, started = like_mmlu(items), time.perf_counter()
        most = max(process.memory_info().rss for _ in engine.run(jobs)) / 2**20
        each = 1000 * (time.perf_counter() - started) / items
        print(f"growth: {items} items, {each:.0f} ms an item, {most:,.0f} MB resident")


def llama_cpp(engine: Engine, arguments: argparse.Namespace) -> None:
    """Prompts of 512 tokens that share nothing, then 64 new tokens each."""
    if not arguments.gguf:
        sys.exit("Give --gguf, the same model for llama.cpp.")
    threads = str(torch.get_num_threads())
    for batch in (1, 16):
        command = [arguments.llama_batched_bench, "-m", arguments.gguf, "-t", threads]
        command += ["-c", "16384", "-npp", "512", "-ntg", "64", "-npl", str(batch)]
        done = subprocess.run([*command, "--output-format", "jsonl"], capture_output=True)
        done.check_returncode()
        theirs = next(json.loads(x) for x in done.stdout.splitlines() if x.startswith(b"{"))
        prompts = [tokens(512) for _ in range(batch)]
        reading = time_jobs(engine, [GenerateJob(prompt, 1) for prompt in prompts])
        writing = time_jobs(engine, [GenerateJob(prompt, 65) for prompt in prompts]) - reading
        print(
            f"llama.cpp: batch {batch}, tokens a second, ours / theirs: "
            f"prompt {512 * batch / reading:.0f} / {theirs['speed_pp']:.0f}, "
            f"generation {64 * batch / writing:.0f} / {theirs['speed_tg']:.0f}"
        )


if __name__ == "__main__":
    rows = {"share": share, "growth": growth, "llama.cpp": llama_cpp}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", choices=rows)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--gguf")
    parser.add_argument("--llama-batched-bench", default="llama-batched-bench")
    arguments = parser.parse_args()
    checkpoint = find_checkpoint(arguments.model)
    _, engine = load(checkpoint, device="cpu", dtype="float32", tree=True, window=None)
    time_jobs(engine, like_mmlu(8))
    for name in arguments.rows:
        rows[name](engine, arguments)
