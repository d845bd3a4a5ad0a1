"""Real models and data: each option's log probability against lm-eval's own."""

import polars as pl
import pytest

import measurand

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
