"""Run one tool on one row, and write its times and outputs to a file. speed.py starts it."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.rows import ROWS, SAMPLED, Row

METHODS = ("loglikelihood", "loglikelihood_rolling", "generate_until")
SAMPLING = {
    "do_sample": True,
    "temperature": SAMPLED["temperature"],
    "top_p": SAMPLED["top-p"],
    "top_k": 0,
    "max_gen_toks": SAMPLED["max-tokens"],
    "until": ["Question:", "</s>", "<|im_end|>"],
}


def through_lm_eval(row: Row, spec: dict[str, Any]) -> dict[str, Any]:
    """Only the model's methods are timed, which leaves lm-eval's own bookkeeping out."""
    from lm_eval import simple_evaluate
    from lm_eval.models.huggingface import HFLM

    from measurand.bridge import TreeLM
    from measurand.bridge.install import using_mirror

    model = (HFLM if spec["tool"] == "lm-eval" else TreeLM)(
        spec["model"],
        dtype=spec["dtype"],
        device=spec["device"],
        batch_size=spec["batch_size"],
        max_length=row.window,
    )
    getattr(model, "_engine", None)  # Packing the weights is part of loading.
    measured = {"seconds": 0.0, "tokens": 0}

    def count(_: object, inputs: Any) -> None:
        measured["tokens"] += inputs[0].numel()

    def timed(method: Any) -> Any:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            replies = method(*arguments)
            measured["seconds"] += time.perf_counter() - started
            return replies

        return call

    model.model.get_input_embeddings().register_forward_pre_hook(count)
    for name in METHODS:
        setattr(model, name, timed(getattr(model, name)))
    task = changed_task(row, Path(spec["report"]).with_name("task.yaml"))
    with using_mirror():
        results = simple_evaluate(model, tasks=[task], num_fewshot=row.shots, limit=spec["limit"])
    outputs = {
        sample["arguments"][0][0]: [
            reply[0] if isinstance(reply, tuple) else reply
            for replies in sample["resps"]
            for reply in replies
        ]
        for samples in results["samples"].values()
        for sample in samples
    }
    return {**measured, "outputs": outputs}


def natively(row: Row, spec: dict[str, Any]) -> dict[str, Any]:
    """Our command line, timed from the loaded weights to the printed result."""
    import polars as pl

    from measurand import cli
    from measurand.backends.local import answering

    translate, loaded_at = answering._translate, []

    def noting_the_time(*arguments: Any) -> Any:
        loaded_at.append(time.perf_counter())
        return translate(*arguments)

    answering._translate = noting_the_time
    flags = {name: spec[name] for name in ("model", "limit", "dtype", "device", "out")}
    flags |= {"shots": row.shots or 0, **row.options}
    sys.argv[1:] = [row.command, row.ours, "--no-chat", *(f"--{k}={v}" for k, v in flags.items())]
    with suppress(SystemExit):
        cli.main()
    seconds = time.perf_counter() - loaded_at[0]
    table = pl.read_parquet(Path(spec["out"], "observations.parquet"))
    scored = table.filter(pl.col("logprobs").is_not_null(), variant="baseline")
    if scored["readout"].n_unique() > 1:
        scored = scored.filter(readout="first-token")
    outputs = dict(scored.select("prompt", "logprobs").iter_rows())
    if row.options is SAMPLED:
        outputs = dict(table.group_by("prompt").agg("response").iter_rows())
    work = json.loads(Path(spec["out"], "result.json").read_bytes())["details"]["work"]
    return {"seconds": seconds, "tokens": work["tokens_computed"], "outputs": outputs}


def changed_task(row: Row, path: Path) -> str:
    """The name of lm-eval's task, or of a file that gives it fixed shots or samples."""
    import lm_eval.tasks

    changes: dict[str, Any] = {"fewshot_config": {"sampler": "first_n"}} if row.fixed_shots else {}
    if row.options is SAMPLED:
        changes |= {"repeats": SAMPLED["repeats"], "generation_kwargs": SAMPLING}
    if not changes:
        return row.task
    original = Path(lm_eval.tasks.__file__).parent / row.task / f"{row.task}.yaml"
    changes |= {"include": str(original), "task": f"{row.task}_changed"}
    path.write_text(json.dumps(changes), encoding="utf-8")
    return str(path)


def save_hybrid(like: str, folder: str) -> str:
    """Random weights in LFM2's layout, with the width and the tokenizer of `like`."""
    import torch
    from transformers import AutoConfig, AutoTokenizer, Lfm2Config, Lfm2ForCausalLM

    dense = AutoConfig.from_pretrained(like)
    shared = ("vocab_size", "hidden_size", "num_attention_heads", "num_key_value_heads")
    config = Lfm2Config(
        **{name: getattr(dense, name) for name in shared},
        intermediate_size=4 * dense.hidden_size,
        num_hidden_layers=16,
        full_attn_idxs=[2, 5, 8, 10, 12, 14],
    )
    torch.manual_seed(0)
    Lfm2ForCausalLM(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(like).save_pretrained(folder)
    return folder


if __name__ == "__main__":
    spec = json.loads(sys.argv[1])
    row = ROWS[spec["row"]]
    if row.hybrid:
        spec["model"] = save_hybrid(spec["model"], spec["out"])
    run = natively if spec["tool"] == "measurand" and row.ours else through_lm_eval
    Path(spec["report"]).write_text(json.dumps(run(row, spec)), encoding="utf-8")
