import platform

import pytest
import torch

from measurand.backends.local.cpu import pack_weights
from measurand.backends.local.engine import Engine
from measurand.backends.local.jobs import GenerateJob, ScoreJob
from tests import tiny
from tests.backends.test_engine import check, outcomes

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="packing is for x86")


@pytest.mark.parametrize("name", ["llama", "qwen3", "gemma2", "mixtral", "longrope"])
def test_packed_weights_give_the_same_outcomes(name):
    packed = Engine(tiny.build(name), owned=True)
    assert any(weight.is_mkldnn for weight in packed.model.parameters())
    jobs = [ScoreJob(tuple(range(2, 30)), (3, 4)), ScoreJob((2,), (9,)), GenerateJob((2, 3), 5)]
    for job, outcome in zip(jobs, outcomes(packed, jobs), strict=True):
        check(tiny.model(name), job, outcome)


def test_a_model_that_reads_a_weight_itself_is_put_back():
    model = tiny.build("llama")
    mlp = model.model.layers[0].mlp
    mlp.forward = lambda x: (x @ mlp.up_proj.weight.T) @ mlp.down_proj.weight.T
    before = model(torch.tensor([[2, 3]])).logits
    pack_weights(model)
    assert not any(weight.is_mkldnn for weight in model.parameters())
    assert torch.equal(model(torch.tensor([[2, 3]])).logits, before)
