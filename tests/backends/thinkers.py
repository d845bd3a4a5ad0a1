"""A tiny random model with many chat templates' special tokens, and words put in its mouth."""

from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import torch
import transformers as hf

from measurand.backends.local.answering import answer_all
from measurand.backends.local.engine import Engine
from measurand.backends.local.jobs import GenerateJob
from measurand.backends.local.parts import taking_plain_text
from measurand.backends.local.template import ChatTemplate
from measurand.backends.local.tokens import Encoder
from measurand.backends.local.translate import Translator
from tests import tiny

TRL = Path(distribution("trl").locate_file("trl/chat_templates"))
SPECIAL = [
    "[THINK]",
    "[/THINK]",
    "<|channel>",
    "<channel|>",
    "<|channel|>",
    "<|message|>",
    "<|start|>",
    "<|end|>",
    "<|eom|>",
    "<|constrain|>",
    "<|message_model|>",
    "<|content_thinking|>",
    "<|content_text|>",
    "<|end_message|>",
    "<|im_start|>",
    "<|im_end|>",
]


def trl_template(name):
    return (TRL / f"{name}.jinja").read_text(encoding="utf-8")


@cache
def tokenizer(tags_are_tokens=True):
    """As in Qwen3, <think> is a token and not a special one. Without that, it is as in OLMo 3."""
    built = tiny.tokenizer()
    built.add_tokens(SPECIAL, special_tokens=True)
    built.add_tokens(["<think>", "</think>"] if tags_are_tokens else [])
    return built


def build():
    torch.manual_seed(0)
    shape = tiny.SHAPE | {"vocab_size": len(tokenizer()), "max_position_embeddings": 65_536}
    return hf.LlamaForCausalLM(hf.LlamaConfig(**shape, **tiny.TOKENS)).eval()


model = cache(build)
engine = cache(lambda: Engine(model()))


def encode(text, words=None):
    return (words or tokenizer()).encode(text, add_special_tokens=False)


@torch.inference_mode()
def logprobs_after(tokens, of=None):
    return (of or model())(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1].log_softmax(-1)


def label_logprobs(tokens, of=None):
    return logprobs_after(tokens, of)[encode("A") + encode("B")].tolist()


class Scripted:
    """Answers requests on the real engine. Whatever is generated from the prompt is `script`."""

    def __init__(self, source, script, thinking="on", *, window=65_536, words=None, ends=()):
        self.words, self.jobs = words or tokenizer(), []
        self.words.chat_template = source = taking_plain_text(source)
        self.template = ChatTemplate(source, thinking)
        self.script = tuple(encode(script, self.words) if isinstance(script, str) else script)
        encoder = Encoder(self.words, seq2seq=False, template=self.template)
        end_tokens = frozenset(self.words.convert_tokens_to_ids(["</s>", *ends]))
        self.translator = Translator(encoder, window, end_tokens)

    def run(self, jobs):
        self.jobs += jobs
        return engine().run([self._forced(job) for job in jobs])

    def _forced(self, job):
        if not isinstance(job, GenerateJob) or job.allowed:
            return job
        written = job.context[len(self.jobs[0].context) :]
        is_on_script = written == self.script[: len(written)]
        return replace(job, allowed=((*self.script[len(written) :], 1),)) if is_on_script else job

    def ask(self, *requests):
        self.jobs = []
        replies = dict(x for batch in answer_all(requests, self.translator, self) for x in batch)
        return [replies[index] for index in range(len(requests))]
