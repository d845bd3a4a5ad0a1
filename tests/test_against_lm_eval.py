"""Real models and data: each option's log probability against lm-eval's own."""

import json
from pathlib import Path

import polars as pl
import pytest

import measurand
from benchmarks import parity
from measurand.bridge.command import run_lm_eval

pytestmark = pytest.mark.slow
SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"


@pytest.mark.parametrize(
    ("ours", "theirs", "model", "options"),
    [
        ("mmlu/anatomy", "mmlu_anatomy", SMOL, {"readout": "first-token", "shots": 5}),
        ("mmlu/anatomy", "mmlu_anatomy", GPT2, {"readout": "first-token", "window": 24}),
        ("mmlu/anatomy", "mmlu_anatomy", "google-t5/t5-small", {"readout": "first-token"}),
        ("arc-challenge", "arc_challenge", GPT2, {"readout": "likelihood"}),
        (
            "arc-challenge",
            "arc_challenge",
            GPT2,
            {"readout": "likelihood", "shots": 2, "resample_shots": True},
        ),
    ],
)
def test_log_probabilities_and_scores(
    ours, theirs, model, options, mirror, monkeypatch, task_manager
):
    from lm_eval import simple_evaluate

    result = measurand.run(ours, model, chat=False, limit=4, device="cpu", **options)
    table = pl.read_parquet(result.run / "observations.parquet")
    monkeypatch.chdir(mirror)
    reference = simple_evaluate(
        "hf",
        {"pretrained": model, "dtype": "float32", "max_length": options.get("window")},
        tasks=[theirs],
        num_fewshot=options.get("shots", 0),
        limit=4,
        device="cpu",
        task_manager=task_manager,
    )
    samples = reference["samples"][theirs]
    for row, sample in zip(table.iter_rows(named=True), samples, strict=True):
        assert row["prompt"] == sample["arguments"][0][0]
        expected = [logprob for logprob, _ in sample["filtered_resps"]]
        assert row["logprobs"] == pytest.approx(expected, abs=1e-3)
        assert (row["score"], row["score_norm"]) == (sample["acc"], sample.get("acc_norm"))


@pytest.mark.parametrize("name", parity.TASKS)
def test_built_ins_equal_lm_evals_tasks(name, mirror, tiny_llama_without_bos, task_manager):
    found = parity.compare(name, tiny_llama_without_bos, limit=2, task_manager=task_manager)
    assert found.largest_gap < 1e-3 and found.ours == pytest.approx(found.theirs, rel=1e-4)


def test_samples_files_are_scored_as_lm_eval_scored_them(mirror, tiny_llama_without_bos):
    arguments = ["--model", "hf", "--model_args", f"pretrained={tiny_llama_without_bos}"]
    arguments += [
        "--tasks",
        "arc_challenge,gsm8k,lambada_openai",
        "--limit",
        "6",
        "--device",
        "cpu",
    ]
    run_lm_eval([*arguments, "--log_samples", "-o", "logs", "--gen_kwargs", "max_gen_toks=4"])
    theirs = json.loads(next(Path("logs").glob("*/results*")).read_text())["results"]
    files = {name: next(Path("logs").glob(f"*/samples_{name}*")) for name in theirs}
    for task, metric in (
        ("arc_challenge", "acc"),
        ("arc_challenge", "acc_norm"),
        ("lambada_openai", "perplexity"),
    ):
        found = measurand.score(files[task]).estimate(parity.METRICS[metric], task=task)
        assert found.value == pytest.approx(theirs[task][f"{metric},none"], rel=1e-5)
    samples = [json.loads(line) for line in files["gsm8k"].read_text().splitlines()]
    for sample in samples:
        sample["resps"] = [[f"It costs ${sample['target'].split()[-1]}.00."]]
    files["gsm8k"].write_text("\n".join(map(json.dumps, samples)))
    found = measurand.score(files["gsm8k"]).estimate("accuracy")
    assert (len(samples), found.n, found.value) == (12, 6, 1)
