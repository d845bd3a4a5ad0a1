"""Our model against lm-eval's own, which it subclasses, on tiny random weights."""

import json
from pathlib import Path

import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from typer.testing import CliRunner

from measurand.bridge import TreeLM
from measurand.bridge.install import using_mirror
from measurand.cli import app
from tests import tiny

LONG = "Question: which number comes next, just before every other, when walking backwards? " * 3
PROMPTS = ["Answer:", "the sunflower", LONG, "<s>Question:"]


def both(folder, **options):
    return [kind(folder, device="cpu", max_length=32, **options) for kind in (TreeLM, HFLM)]


def requests(*arguments):
    return [Instance("loglikelihood", {}, each, 0) for each in arguments]


def generate(models, **options):
    asked = requests(*((prompt, {"max_gen_toks": 12, **options}) for prompt in PROMPTS))
    texts = []
    for model in models:
        torch.manual_seed(0)
        texts.append(model.generate_until(asked))
    assert texts[0] == texts[1] and any(texts[0])
    return texts[0]


def test_likelihood_with_truncation_and_an_empty_context(tiny_llama):
    asked = requests(*((c, t) for c in [*PROMPTS, "", "Answer: "] for t in (" A", " B the sun")))
    ours, theirs = models = both(tiny_llama)
    for got, expected in zip(*(model.loglikelihood(asked) for model in models), strict=True):
        assert got == (pytest.approx(expected[0], abs=1e-4), expected[1])
    assert ours._engine.tokens_computed > 0
    assert ours.get_model_info() == theirs.get_model_info()


def test_rolling_likelihood_over_several_windows(tiny_llama):
    asked = requests((LONG,), ("short",), (LONG * 2,))
    ours, theirs = (model.loglikelihood_rolling(asked) for model in both(tiny_llama))
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_generation_stops_where_lm_eval_does(tiny_llama, caplog):
    models = both(tiny_llama)
    whole = generate(models)
    stop = next(character for character in whole[0][3:] if character.isascii())
    assert generate(models, until=[stop]) != whole
    assert generate(both(tiny_llama, think_end_token=stop)) != whole
    assert "lm-eval's own" not in caplog.text


@pytest.mark.parametrize("saved", [{"repetition_penalty": 0.3}, {"max_new_tokens": 3}])
def test_generation_follows_the_checkpoint_on_the_fast_path(saved, tiny_llama, caplog):
    models = both(tiny_llama)
    before = generate(models)
    for model in models:
        model.model.generation_config.update(**saved)
    assert generate(models) != before
    assert "lm-eval's own" not in caplog.text


@pytest.mark.parametrize(
    "options",
    [{"do_sample": True, "temperature": 1.0}, {"num_beams": 2}, {"no_repeat_ngram_size": 1}],
)
def test_other_decoding_falls_back_with_a_notice(options, tiny_llama, caplog):
    generate(both(tiny_llama), **options)
    assert f"it sets {next(iter(options))}" in caplog.text


@pytest.mark.parametrize(
    ("name", "options", "notice"),
    [
        ("t5", {}, "encoder-decoder"),
        ("llama", {"mixed_precision_dtype": "bfloat16"}, "mixed_precision_dtype"),
    ],
)
def test_other_models_fall_back_with_a_notice(name, options, notice, caplog):
    asked = requests(("Answer:", " A"))
    ours, theirs = both(tiny.save(Path(name), name), **options)
    assert ours.loglikelihood(asked) == theirs.loglikelihood(asked)
    assert notice in caplog.text


@pytest.mark.parametrize("name", ["bloom", "lfm2"])
def test_a_model_off_the_tree_still_shares_prefixes(name):
    asked = requests((LONG, " A"), (LONG, " B the sun"))
    ours, _ = models = both(tiny.save(Path(name), name))
    got, expected = ([x for x, _ in model.loglikelihood(asked)] for model in models)
    assert got == pytest.approx(expected, abs=1e-4) and ours._engine.tokens_computed


def test_a_token_that_spans_the_join_is_scored(tiny_llama):
    ours, _ = both(tiny_llama)
    text = next(
        x
        for x in (" the", "Answer", "Question")
        if len(ours.tok_encode(x, add_special_tokens=False)) == 1
    )
    split, whole = ours.loglikelihood(requests(("A" + text[:-1], text[-1]), ("A", text)))
    assert split[0] == pytest.approx(whole[0])


def test_a_model_that_the_caller_built_can_still_be_trained():
    model = tiny.build("llama")
    TreeLM(model, tokenizer=tiny.tokenizer()).loglikelihood(requests(("Answer:", " A")))
    model(torch.tensor([[2, 3]]), labels=torch.tensor([[2, 3]])).loss.backward()
    assert model.model.layers[0].mlp.up_proj.weight.grad.any()


@pytest.mark.slow
def test_the_command_writes_the_files_that_lm_eval_writes(tiny_llama, mirror, monkeypatch):
    from lm_eval.__main__ import cli_evaluate

    arguments = ["--model", "hf", "--model_args", f"pretrained={tiny_llama}", "--device", "cpu"]
    arguments += ["--tasks", "piqa", "--limit", "5", "--log_samples", "--output_path"]
    monkeypatch.setattr("sys.argv", ["lm_eval", *arguments, "theirs"])
    with using_mirror():
        cli_evaluate()
    monkeypatch.setattr(HFLM, "_model_call", lambda *_: pytest.fail("the slow path ran"))
    done = CliRunner().invoke(app, ["lm-eval", *arguments, "ours"])
    assert done.exit_code == 0 and "acc_norm" in done.stdout

    def written(folder):
        results = json.loads(next(Path(folder).rglob("results_*")).read_bytes())
        lines = next(Path(folder).rglob("samples_*")).read_bytes().splitlines()
        samples = [json.loads(line) | {"resps": 0, "filtered_resps": 0} for line in lines]
        return list(results), results["results"], results["config"], samples

    assert written("ours") == written("theirs")
