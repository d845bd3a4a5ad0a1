import pytest
import torch

from measurand.backends.local.engine import Engine
from measurand.backends.local.jobs import ScoreJob
from measurand.core.errors import UsageError
from tests import tiny

CONTEXTS = [(5, 6, 7, 8, 9), (5, 6, 7), (5, 6, 11, 12), (13,)]


@pytest.mark.parametrize("name", ["llama", "gemma3", "gpt2", "bloom", "mamba"])
@pytest.mark.parametrize("tree", [True, False])
def test_states_are_those_of_a_single_forward_pass(name, tree):
    model = tiny.model(name)
    jobs = [ScoreJob(context, (0, 4), depth=0.5) for context in CONTEXTS]
    found = dict(pair for done in Engine(model, tree=tree).run(jobs) for pair in done)
    for index, context in enumerate(CONTEXTS):
        with torch.no_grad():
            states = model(torch.tensor([context]), output_hidden_states=True).hidden_states
        # Mamba alone does not list the embeddings first.
        expected = states[0 if name == "mamba" else 1][0, -1].tolist()
        assert found[index].state == pytest.approx(expected, abs=1e-4)


def test_an_encoder_decoder_is_refused():
    with pytest.raises(UsageError, match="decoder with one stack"):
        list(Engine(tiny.model("t5")).run([ScoreJob((5, 6), (0,), depth=0.5)]))
