"""Models that go by a token's index in the row, against one unpadded forward pass a token."""

import pytest
import torch
import transformers as hf

from measurand.backends.local.checkpoint import find_checkpoint
from measurand.backends.local.engine import Engine
from measurand.backends.local.jobs import GenerateJob, ScoreJob
from tests import tiny
from tests.backends.test_checkpoint_code import edit
from tests.backends.test_engine import ROOMY, check, outcomes

SHAPE = {**tiny.SHAPE, **tiny.TOKENS}
# Short ones that fill a long row of the tree, and long ones of unequal lengths.
JOBS = [
    *(ScoreJob(tuple(range(first, first + 7)), (4, 5)) for first in range(2, 8)),
    *(GenerateJob((first, 3, 4), 3) for first in range(2, 8)),
    *(GenerateJob(tuple(range(2, last)), 4) for last in (14, 30)),
    ScoreJob(tuple(range(2, 40)), (4, 5)),
]


def built(config):
    torch.manual_seed(0)
    return hf.AutoModelForCausalLM.from_config(config).eval()


def checked_engine(model, **options):
    engine = Engine(model, sizes=ROOMY, **options)
    for job, outcome in zip(JOBS, outcomes(engine, JOBS), strict=True):
        check(model, job, outcome)
    return engine


@pytest.mark.parametrize(("floor_scale", "plain_jobs"), [(4, len(JOBS)), (12, 3), (8192, 0)])
def test_llama4_takes_the_tree_only_below_its_floor_scale(floor_scale, plain_jobs):
    config = hf.Llama4TextConfig(
        **SHAPE,
        intermediate_size_mlp=32,
        num_local_experts=2,
        no_rope_layers=[1, 0],
        floor_scale=floor_scale,
        attn_scale=1.0,
    )
    assert checked_engine(built(config)).plain_jobs == plain_jobs


@pytest.mark.parametrize("start", [20, 10**6])
def test_an_unknown_model_is_caught_however_late_the_effect_begins(start):
    def scale_late_tokens(_, __, output):
        return output * (1.0 + torch.arange(output.shape[1])[:, None] // start)

    model = tiny.build("llama")
    model.model.layers[0].mlp.register_forward_hook(scale_late_tokens)
    engine = Engine(model, sizes=ROOMY)
    assert "index in the row" in engine.support.reason and engine.support.alone
    jobs = [job for job in JOBS if isinstance(job, ScoreJob)]
    for job, outcome in zip(jobs, outcomes(engine, jobs), strict=True):
        check(model, job, outcome)


def test_a_model_that_takes_no_positions_is_not_padded():
    sizes = {"d_model": 32, "decoder_layers": 2, "decoder_attention_heads": 4}
    config = hf.BartConfig(vocab_size=tiny.VOCABULARY, decoder_ffn_dim=32, init_std=0.2, **sizes)
    assert checked_engine(built(config)).support.alone
    assert not Engine(tiny.model("bloom")).support.alone


def test_llama4_misses_a_cache_from_before_its_floor_scale_was_followed(tiny_llama):
    edit(f"{tiny.save('model')}/config.json", model_type="llama4_text")
    assert find_checkpoint("model").needs_new_replies()
    assert not find_checkpoint(tiny_llama).needs_new_replies()


def test_scaling_by_position_ids_stays_on_the_tree():
    rope = {"rope_type": "default", "rope_theta": 1e4, "llama_4_scaling_beta": 1.0}
    rope["original_max_position_embeddings"] = 4
    assert not checked_engine(built(hf.Ministral3Config(**SHAPE, rope_parameters=rope))).plain_jobs


@pytest.mark.parametrize(
    ("name", "is_stale"), [("CausalLM", True), ("ConditionalGeneration", False)]
)
def test_a_bart_decoder_misses_a_cache_from_when_it_was_padded(name, is_stale):
    edit(f"{tiny.save('model')}/config.json", architectures=[f"BartFor{name}"], decoder_layers=2)
    assert find_checkpoint("model").needs_new_replies() == is_stale
