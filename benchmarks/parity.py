"""Our built-in tasks against lm-eval's own, item by item, with lm-eval's own model code."""

import argparse
import tempfile
from dataclasses import dataclass
from typing import Any

import polars as pl

import measurand
from measurand.bridge.install import using_mirror

TASKS = {name: name for name in ("hellaswag", "winogrande", "piqa", "boolq", "wikitext")}
TASKS["lambada"] = "lambada_openai"
METRICS = {"acc": "accuracy", "acc_norm": "accuracy_norm"} | {
    name: name for name in ("perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte")
}


@dataclass(frozen=True)
class Comparison:
    """`largest_gap` is in log probability: of an option, or for a document per token."""

    items: int
    largest_gap: float
    ours: dict[str, float | None]
    theirs: dict[str, float]


def compare(name: str, model: str, *, limit: int, task_manager: Any = None) -> Comparison:
    from lm_eval import simple_evaluate

    with tempfile.TemporaryDirectory() as out:
        result = measurand.run(name, model, chat=False, limit=limit, device="cpu", out=out)
        table = pl.read_parquet(f"{out}/observations.parquet")
    with using_mirror():
        reference = simple_evaluate(
            "hf",
            {"pretrained": model, "dtype": "float32"},
            tasks=[TASKS[name]],
            limit=limit,
            device="cpu",
            batch_size=1 if name == "wikitext" else 8,
            bootstrap_iters=0,
            task_manager=task_manager,
        )
    gaps = []
    for row, sample in zip(table.to_dicts(), reference["samples"][TASKS[name]], strict=True):
        for ours, theirs in zip(row["logprobs"], sample["filtered_resps"], strict=True):
            is_document = isinstance(theirs, float)
            gaps.append(
                abs(ours - theirs) / row["n_tokens"][0] if is_document else abs(ours - theirs[0])
            )
    scores = reference["results"][TASKS[name]]
    theirs = {METRICS[m]: scores[f"{m},none"] for m in METRICS if f"{m},none" in scores}
    return Comparison(
        table.height, max(gaps), {m: result.estimate(m).value for m in theirs}, theirs
    )


if __name__ == "__main__":
    from lm_eval.tasks import TaskManager

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"Default: all of {', '.join(TASKS)}")
    parser.add_argument("--model", default="openai-community/gpt2")
    arguments, manager = parser.parse_args(), TaskManager()
    for task in arguments.tasks or TASKS:
        size = 4 if task == "wikitext" else 200
        print(task, compare(task, arguments.model, limit=size, task_manager=manager), flush=True)
