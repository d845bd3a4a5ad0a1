"""A transformers model that the caller has loaded. The reference is its own checkpoint."""

import copy
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from peft import LoraConfig, get_peft_model

import measurand
from measurand import UsageError
from measurand.backends.protocol import Generate, NextToken, Score
from measurand.core.records import Message
from measurand.core.settings import Settings
from measurand.session.models import check_flags, described, open_backend, running
from tests import tiny
from tests.fakes import questions

CHAT = (Message("user", "Question: which number comes next?"),)
REQUESTS = [Score("Answer:", " A B"), NextToken(CHAT, ("A", "B"), ("", " ")), Generate(CHAT, 6)]


def ask(model, **options):
    settings = Settings(**options)
    with running(open_backend(model, settings), settings) as runner:
        return runner.ask(list(REQUESTS)), runner.work()


def assert_same(replies, expected):
    assert replies[0].logprob == pytest.approx(expected[0].logprob, abs=1e-4)
    assert replies[1].logprobs == pytest.approx(expected[1].logprobs, abs=1e-4)
    assert replies[2] == expected[2]


def with_lora(model):
    config = LoraConfig(target_modules=["q_proj"], lora_dropout=0.5, init_lora_weights=False)
    return get_peft_model(model, config)


def state_of(model, tokenizer):
    return {
        "tensors": [
            (name, id(x), x.dtype, x.requires_grad, x.is_inference(), x.tolist())
            for name, x in (*model.named_parameters(), *model.named_buffers())
        ],
        "modules": [(type(m), m.training, len(m._forward_hooks)) for m in model.modules()],
        "config": copy.deepcopy(vars(model.config)),
        "generation": model.generation_config.to_dict(),
        "random": (torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled()),
        "tokenizer": (tokenizer.backend_tokenizer.to_str(), tokenizer.pad_token),
    }


def in_training(name):
    """With a frozen part, and a tokenizer that was last used with truncation."""
    model, tokenizer = tiny.build(name).train(), tiny.tokenizer()
    model.get_input_embeddings().eval().requires_grad_(False)
    tokenizer("Answer", truncation=True, max_length=3)
    return model, tokenizer


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model, tokenizer: (model, tokenizer),
        lambda model, tokenizer: (torch.nn.DataParallel(model), tokenizer),
        lambda model, tokenizer: (torch.compile(model), tokenizer),
        lambda model, tokenizer: hf.pipeline("text-generation", model, tokenizer=tokenizer),
    ],
    ids=["pair", "parallel", "compiled", "pipeline"],
)
def test_it_answers_on_the_tree_as_its_checkpoint_does(wrap, tiny_llama):
    replies, work = ask(wrap(*in_training("llama")))
    assert_same(replies, ask(tiny_llama)[0])
    assert work["plain_path"] is None and work["tokens_computed"]


def test_an_adapter_answers_as_when_it_is_merged():
    model, tokenizer = with_lora(tiny.build("llama")).train(), tiny.tokenizer()
    before = state_of(model, tokenizer)
    replies, work = ask((model, tokenizer))
    assert state_of(model, tokenizer) == before and work["plain_path"] is None
    assert_same(replies, ask((model.merge_and_unload(), tokenizer), engine="plain")[0])


def test_mixed_precision_training_does_not_change_the_replies(tiny_llama):
    model, tokenizer = in_training("llama")
    # As accelerate prepares a model.
    model._original_forward = model.forward
    wrapped = model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
    with torch.autocast("cpu", torch.bfloat16):
        replies, _ = ask((model, tokenizer))
    assert_same(replies, ask(tiny_llama)[0])
    assert model.forward is wrapped


@pytest.mark.parametrize("name", ["gpt2", "longrope", "t5"])
def test_it_is_left_as_it_was(name):
    model, tokenizer = in_training(name)
    before = state_of(model, tokenizer)
    first, second = (ask((model, tokenizer))[0] for _ in range(2))
    assert state_of(model, tokenizer) == before
    assert first == second


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_it_is_left_as_it_was_after_an_exception(error):
    model, tokenizer = in_training("gpt2")

    def fail(module, inputs):
        torch.rand(1)
        # Longer than the engine's trial of the tree.
        if inputs[0].shape[1] > 10:
            raise error

    model.transformer.h[1].mlp.register_forward_pre_hook(fail)
    before = state_of(model, tokenizer)
    with pytest.raises(error):
        ask((model, tokenizer))
    assert state_of(model, tokenizer) == before


def test_lm_evals_model_leaves_it_as_it_was():
    from lm_eval.api.instance import Instance

    from measurand.bridge import TreeLM

    model, tokenizer = in_training("gpt2")
    before = state_of(model, tokenizer)
    wrapped = TreeLM(model, tokenizer=tokenizer, max_length=32)
    assert state_of(model, tokenizer) == before
    ((logprob, _),) = wrapped.loglikelihood([Instance("loglikelihood", {}, ("Answer:", " A B"), 0)])
    writing = [Instance("generate_until", {}, ("Answer:", {"max_gen_toks": 8}), 0)]
    assert wrapped.generate_until(writing) == wrapped.generate_until(writing)
    assert state_of(model, tokenizer) == before
    assert logprob == pytest.approx(ask((model, tokenizer))[0][0].logprob, abs=1e-4)


def test_only_a_version_is_cached_and_with_all_else_that_changes_replies():
    model, tokenizer = with_lora(tiny.build("llama")), tiny.tokenizer()

    def hits(tokenizer=tokenizer, **options):
        return ask((model, tokenizer), **options)[1]["cache_hits"]

    assert [hits(), hits(), hits(model_version="1"), hits(model_version="1")] == [0, 0, 0, 3]
    assert hits(model_version="2") == hits(model_version="1", window=9) == 0
    assert hits(tiny.tokenizer(tiny.TEMPLATE + "!"), model_version="1") == 0
    with model.disable_adapter():
        assert hits(model_version="1") == 0
    model.to(torch.bfloat16)
    assert hits(model_version="1") == 0
    first, second = (described(open_backend((model, tokenizer), Settings())) for _ in range(2))
    assert first["in_memory"] and first["fingerprint"] != second["fingerprint"]


def test_what_cannot_be_evaluated_is_refused():
    model, tokenizer = tiny.model("llama"), tiny.tokenizer()
    for given, cause in [
        (model, "needs its transformers tokenizer"),
        ((model, "gpt2"), "of type str"),
        (tokenizer, "A model is a hub name"),
        (("gpt2", tokenizer), "goes with a loaded"),
        ((model.model, tokenizer), "LlamaModel is not a transformers model that writes"),
        ((torch.nn.Linear(2, 2), tokenizer), "Linear is not"),
        ((tiny.build("llama").to("meta"), tokenizer), "meta device"),
    ]:
        with pytest.raises(UsageError, match=cause):
            open_backend(given, Settings())
    for name, value in {"device": "cpu", "dtype": "float16", "ray": "local", "timeout": 1}.items():
        with pytest.raises(UsageError, match=f"--{name} is for"):
            check_flags((model, tokenizer), Settings(**{name: value}))


def test_a_trainer_has_the_same_losses_with_evaluation_between_steps():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/training_loop.py"))

    def losses(*callbacks):
        # GPT-2 has dropout, so the losses follow the random state and the training mode.
        trainer = example["make_trainer"](tiny.build("gpt2"), tiny.tokenizer(), callbacks)
        trainer.train()
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]

    callback = example["Evaluate"](questions(count=2))
    assert losses(callback) == losses()
    assert list(callback.results) == [2, 4]
    first, second = (run.observations()["logprobs"][0] for run in callback.results.values())
    assert first.to_list() != second.to_list()


def test_a_run_reads_it_both_ways(tiny_llama):
    model, tokenizer = in_training("llama")
    before = state_of(model, tokenizer)
    result = measurand.run(questions(count=3), model, tokenizer=tokenizer, max_tokens=4)
    assert state_of(model, tokenizer) == before
    ours = result.observations()
    theirs = measurand.run(questions(count=3), tiny_llama, max_tokens=4).observations()
    columns = ["item", "readout", "answer", "response"]
    assert ours.select(columns).equals(theirs.select(columns))
