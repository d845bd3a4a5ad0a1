"""The local back end, from text to replies, on tiny checkpoints."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import measurand
from measurand import UsageError
from measurand.backends.local import answering, checkpoint
from measurand.backends.local.backend import LocalBackend
from measurand.backends.local.tokens import Encoder
from measurand.backends.protocol import Failure, Generate, NextToken, Score
from measurand.backends.stops import first_stop
from measurand.core.errors import BackendError
from measurand.core.records import Message
from tests import tiny
from tests.fakes import questions

TOKENIZER = tiny.tokenizer()
CHAT = (Message("system", "Be brief."), Message("user", "Which?"))


def ask(model, *requests, **options):
    backend = model if isinstance(model, LocalBackend) else LocalBackend(model, **options)
    replies = dict(pair for batch in backend.answer(requests) for pair in batch)
    return [replies[index] for index in range(len(requests))]


@torch.inference_mode()
def probability(text, *pieces, model=None):
    """Of the tokens `pieces` after `text`, straight from the model."""
    context, total = TOKENIZER.encode(text.removeprefix("<s>")), 1.0
    for piece in pieces:
        (token,) = TOKENIZER.encode(piece, add_special_tokens=False)
        logits = (model or tiny.model("llama"))(torch.tensor([context])).logits
        total *= logits[0, -1].softmax(-1)[token].item()
        context.append(token)
    return total


def probabilities(reply):
    return torch.tensor(reply.logprobs).exp().tolist()


def test_a_chat_prompt_sums_both_spellings_after_the_whole_header(tiny_llama):
    (reply,) = ask(tiny_llama, NextToken(CHAT, ("A", "B"), ("", " ")))
    text = "[system]\nBe brief.\n[user]\nWhich?\n[assistant]\n"
    expected = [probability(text, label) + probability(text, f" {label}") for label in "AB"]
    assert probabilities(reply) == pytest.approx(expected, rel=1e-4)


def test_one_spelling_given_twice_counts_once(tiny_llama):
    once, twice = ask(tiny_llama, *(NextToken("Q", ("A", "B"), x) for x in [(" ",), (" ", " ")]))
    assert once.logprobs == twice.logprobs


def test_a_token_that_all_labels_share_is_fed_and_recorded(tiny_llama):
    (reply,) = ask(tiny_llama, NextToken("Answer:", ("1", "2"), (" ",)))
    assert reply.shared_prefix == " "
    expected = [probability("Answer:", " ", digit) for digit in "12"]
    assert probabilities(reply) == pytest.approx(expected, rel=1e-4)


def test_labels_that_collide_are_refused(tiny_llama):
    with pytest.raises(UsageError, match="labels 1, 10"):
        ask(tiny_llama, NextToken("Answer:", ("1", "2", "10"), (" ",)))


@pytest.mark.parametrize("context", [CHAT, "plain", "<s>plain", ""])
def test_there_is_one_bos(context):
    encoder = Encoder(TOKENIZER, seq2seq=False)
    tokens = encoder.context(encoder.render(context))
    assert tokens[0] == 0 and tokens.count(0) == 1


def test_no_bos_is_added_for_a_tokenizer_that_adds_none():
    encoder = Encoder(tiny.tokenizer(add_bos=False), seq2seq=False)
    assert 0 not in encoder.context("plain") and encoder.context("") == (0,)


def test_a_template_with_no_system_role_keeps_the_system_text():
    refuses = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    encoder = Encoder(tiny.tokenizer(refuses + tiny.TEMPLATE), seq2seq=False)
    assert encoder.render(CHAT) == "<s>[user]\nBe brief.\n\nWhich?\n[assistant]\n"


def test_a_token_that_straddles_the_join_is_scored_whole(tiny_llama):
    (reply,) = ask(tiny_llama, Score("Answer: the sun", "flower"))
    assert reply.straddled and reply.n_tokens == 1
    assert torch.tensor(reply.logprob).exp() == pytest.approx(
        probability("Answer: the", " sunflower"), rel=1e-4
    )


words = st.lists(st.sampled_from(["sun", "flower", " ", "\n", "the", " A", "é", "11", "</s>"]))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(words, st.integers(1, 40), words)
def test_joining_by_the_tail_equals_tokenising_everything(start, repeats, end):
    text, continuation = "".join(start) * repeats, "".join(end)
    joined = Encoder(TOKENIZER, seq2seq=False).join(text, continuation)
    assert [*joined.context, *joined.continuation] == TOKENIZER.encode(text + continuation)


def test_over_long_prompts_lose_their_front_and_say_so(tiny_llama):
    text = "x" * 30 + "y" * 20
    requests = [Score(text, "zz"), NextToken(text, ("A", "B"), (" ",)), Generate(text, 5)]
    replies = ask(tiny_llama, *requests, Score("x", "z" * 17), window=16)
    assert [reply.truncated for reply in replies[:3]] == [51 - 15, 51 - 16, 51 - 11]
    assert isinstance(replies[3], Failure)
    result = measurand.run(questions(count=3), tiny_llama, window=16, readout="first-token")
    assert result.details["counts"][0]["truncated"] == 3
    assert "truncated" in {finding.code for finding in result.findings}


def test_a_stop_string_cuts_the_text_and_ends_the_work(tiny_llama):
    (free,) = ask(tiny_llama, Generate("Answer:", 40))
    pairs = (free.text[i : i + 2] for i in range(4, len(free.text)))
    stop = next(pair for pair in pairs if pair.isascii())
    backend = LocalBackend(tiny_llama)
    (stopped,) = ask(backend, Generate("Answer:", 40, ("never", stop)))
    assert (free.finish_reason, stopped.finish_reason) == ("length", "stop")
    assert (stopped.text, stopped.stop_string) == (free.text.split(stop)[0], stop)
    assert backend.activity()["tokens_computed"] < 35


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A\n\nB", (1, "\n\n")),
        ("\n\nA", None),
        ("<think>a\n\nb", None),
        ("<think>a\n\nb</think>\n\nC\n\n", (22, "\n\n")),
    ],
)
def test_stops_wait_for_the_answer_to_begin(text, expected):
    assert first_stop(text, ["\n\n"]) == expected


def test_first_token_and_text_share_one_pass(tiny_llama):
    def tokens(readout):
        options = {"readout": readout, "max_tokens": 3, "cache": False}
        result = measurand.run(questions(count=5), tiny_llama, **options)
        return result.details["work"]["tokens_computed"]

    assert tokens("first-token,text") == tokens("text")


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_replies_do_not_depend_on_the_path_or_on_how_requests_are_shared_out(name, monkeypatch):
    folder = tiny.save("model", name)
    requests = [r for n in range(6) for r in (Score(f"Q{n}", " A B"), Generate(f"Q{n}", 4))]
    slow = ask(folder, *requests, tree=False)
    monkeypatch.setattr(answering, "TOKENS_AT_ONCE", 5)
    fast = ask(folder, *reversed(requests))[::-1]
    assert fast[1::2] == slow[1::2]
    assert [r.logprob for r in fast[::2]] == pytest.approx([r.logprob for r in slow[::2]], abs=1e-4)


def test_a_checkpoint_overwritten_in_place_misses_the_cache(monkeypatch):
    monkeypatch.setattr(checkpoint, "SETTLED_NS", -1)
    weights = Path(tiny.save("model"), "model.safetensors")
    other = Path(tiny.save("other", seed=1), "model.safetensors")

    def hits():
        result = measurand.run(questions(count=2), "model", readout="first-token")
        return result.details["work"]["cache_hits"]

    assert (hits(), hits()) == (0, 2)
    before = weights.stat()
    weights.write_bytes(other.read_bytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert weights.stat().st_size == before.st_size
    assert hits() == 0


def test_a_checkpoint_that_changes_after_hashing_gives_no_replies():
    backend = LocalBackend(tiny.save("model"))
    tiny.save("model", seed=1)
    with pytest.raises(BackendError, match="changed during the run"):
        ask(backend, Score("Q", " A"))


def test_the_fingerprint_follows_content_and_precision(tiny_llama):
    same = LocalBackend(tiny_llama).fingerprint
    assert LocalBackend(str(shutil.copytree(tiny_llama, "copy"))).fingerprint == same
    assert LocalBackend(tiny_llama, dtype="bfloat16").fingerprint != same
    assert LocalBackend(tiny.save("other", template="{{ messages }}")).fingerprint != same


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.2)])
def test_an_adapter_is_applied_and_runs_on_the_tree(tiny_llama, dtype, tolerance):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False, lora_alpha=64)
    adapted = get_peft_model(tiny.build("llama"), config).eval()
    adapted.peft_config["default"].base_model_name_or_path = tiny_llama
    adapted.save_pretrained("adapter")
    backend = LocalBackend("adapter", dtype=dtype)
    (reply,) = ask(backend, NextToken("Answer:", ("A", "B"), (" ",)))
    expected = [probability("Answer:", label, model=adapted) for label in (" A", " B")]
    assert probabilities(reply) == pytest.approx(expected, rel=tolerance)
    assert expected[0] != pytest.approx(probability("Answer:", " A"), rel=tolerance)
    assert backend.has_chat_template and backend.activity()["plain_path"] is None


def test_bad_models_name_their_cause(tmp_path):
    with pytest.raises(UsageError, match="no folder"):
        LocalBackend("./nowhere")
    with pytest.raises(UsageError, match="not a transformers model"):
        LocalBackend(str(tmp_path))
    with pytest.raises(UsageError, match="no chat template"):
        measurand.run(questions(), tiny.save("base", template=None), chat=True)
    with pytest.raises(UsageError, match="--device gpu"):
        measurand.run(questions(), "base", device="gpu")
    Path("base/model.safetensors").write_bytes(b"broken")
    with pytest.raises(UsageError, match="Cannot load the model"):
        measurand.run(questions(), "base")
