"""A mock of vLLM over a tiny model, by single forward passes, against the local back end."""

import pytest
import torch

from measurand.backends.local.backend import LocalBackend
from measurand.backends.protocol import NextToken, Rolling, Score
from measurand.backends.served.backend import ServedBackend
from measurand.backends.served.line import Allowance
from measurand.core.records import Message
from measurand.core.settings import Settings
from tests import tiny


class Tiny:
    def __init__(self):
        self.model, self.tokenizer = tiny.model("llama"), tiny.tokenizer()

    def ids(self, text):
        return self.tokenizer.encode(text, add_special_tokens=not text.startswith("<s>"))

    def tokens(self, text):
        return [self.tokenizer.decode([token]) for token in self.ids(text)]

    @torch.no_grad()
    def logprobs(self, text):
        return self.model(torch.tensor([self.ids(text)])).logits[0].log_softmax(-1)

    def top(self, text):
        if text.endswith("three"):
            return [(" four", -0.1)]
        scores, ids = self.logprobs(text)[-1].sort(descending=True)
        pairs = zip(self.tokenizer.batch_decode(ids[:, None]), scores.tolist(), strict=True)
        # Twenty of a random model's tokens would hold no label, so these come first.
        return sorted(pairs, key=lambda pair: pair[0] not in (" ", " A", " B", "A", "B", "1", "2"))

    def write(self, text):
        return "one two three"

    def score(self, text):
        ids, logprobs = self.ids(text), self.logprobs(text)
        later = [
            (self.tokenizer.decode([t]), logprobs[n, t].item(), logprobs[n].argmax().item() == t)
            for n, t in enumerate(ids[1:])
        ]
        return [("<s>", None, False), *later]

    def render(self, turns, continued):
        return self.tokenizer.apply_chat_template(
            [turn._asdict() for turn in turns],
            tokenize=False,
            add_generation_prompt=not continued,
            continue_final_message=continued,
        )


CHAT = (Message("user", "Which flower comes next?"),)
REQUESTS = [
    Score("Question: which?\nAnswer:", " the sunflower"),
    Score("Answer: ", "the sunflower"),
    Score("Answer: the sun", "flower"),
    Score("Question: which drink?\nAnswer:", " café ☕"),
    Score("", " the sunflower"),
    Score(CHAT, "the sunflower"),
    Score(CHAT, "é☕"),
    Score((*CHAT, Message("assistant", "Answer:")), " the sunflower"),
    Rolling("walking backwards slowly, every other number"),
    NextToken("Question: which?\nAnswer:", ("A", "B"), (" ",)),
    NextToken("Question: which?\nAnswer:", ("1", "2"), (" ",)),
    NextToken((*CHAT, Message("assistant", "Answer:")), ("1", "2"), (" ",)),
    NextToken(CHAT, ("A", "B"), ("", " ")),
]


def replies(backend):
    found = dict(pair for batch in backend.answer(REQUESTS) for pair in batch)
    return [found[index] for index in range(len(REQUESTS))]


def test_log_probabilities_equal_the_local_back_ends(serve, tiny_llama):
    server = serve("vllm", Tiny(), edit=lambda _, reply: reply["usage"].update(completion_tokens=1))
    served = replies(ServedBackend(server.name, Settings(base_url=server.url), Allowance()))
    for request, ours, local in zip(
        REQUESTS, served, replies(LocalBackend(tiny_llama)), strict=True
    ):
        for name in ("logprob", "logprobs", "n_tokens", "greedy", "straddled", "shared_prefix"):
            if hasattr(local, name):
                expected = pytest.approx(getattr(local, name), abs=1e-4)
                assert getattr(ours, name) == expected, (request, name)
