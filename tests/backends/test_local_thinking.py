"""A local model that thinks: how its reply is split, and what is read after its thought."""

import subprocess
import sys

import pytest
import torch

import measurand
from measurand import UsageError
from measurand.backends.local import stages
from measurand.backends.local.backend import LocalBackend
from measurand.backends.local.jobs import GenerateJob
from measurand.backends.local.loaded import LoadedBackend
from measurand.backends.local.template import ChatTemplate
from measurand.backends.protocol import Generate, NextToken, Render, Sampling, Score
from measurand.core.records import Message
from measurand.core.settings import Settings
from tests import tiny
from tests.backends import thinkers
from tests.backends.thinkers import Scripted, encode, label_logprobs, logprobs_after, trl_template
from tests.fakes import questions

CHAT = (Message("user", "Which?"),)
OPENS = tiny.TEMPLATE + "{{ '<think>\n' }}"
SWITCHED = tiny.TEMPLATE + "{{ '<think>\n' if enable_thinking else '<think></think>\n' }}"
FINAL = "<|start|>assistant<|channel|>final<|message|>"
ANALYSIS = "<|channel|>analysis<|message|>"
BUDGET = {"thought_budget": 200}


def first_token(context=CHAT, budget=200):
    return NextToken(context, ("A", "B"), ("",), thought_budget=budget)


def ask(backend, *requests):
    replies = dict(pair for batch in backend.answer(requests) for pair in batch)
    return [replies[index] for index in range(len(requests))]


def thinker():
    """Random, but for a liking for the closing tag."""
    model = thinkers.build()
    bias = torch.zeros(model.config.vocab_size)
    bias[encode("</think>")], bias[1] = 1.0, -9.0
    model.lm_head.bias = torch.nn.Parameter(bias)
    return model


def loaded(model, source, **settings):
    words = thinkers.tokenizer()
    words.chat_template = source
    return LoadedBackend((model, words), Settings(**settings))


@pytest.mark.parametrize("engine", ["tree", "plain"])
def test_reading_after_the_thought_equals_generate_and_then_a_forward_pass(engine, monkeypatch):
    monkeypatch.setattr(stages, "FIRST_STAGE", 3)
    model, (closing,) = thinker(), encode("</think>")
    backend = loaded(model, SWITCHED, thinking="on", engine=engine)
    chats = [(Message("user", f"Question {n}"),) for n in range(3)]
    requests = [
        request
        for chat in chats
        for request in (
            Generate(chat, 4, **BUDGET),
            first_token(chat),
            Score(chat, "A B", **BUDGET),
            Generate(chat, 4, allowed=("A", "B"), **BUDGET),
            first_token((*chat, Message("assistant", "So:"))),
        )
    ]
    replies, lengths = iter(ask(backend, *requests)), []
    for (question,) in chats:
        text, first, scored, constrained, prefilled = (next(replies) for _ in range(5))
        prompt = encode(f"<s>[user]\n{question.content}\n[assistant]\n<think>\n")
        written = model.generate(torch.tensor([prompt]), max_new_tokens=200, eos_token_id=closing)
        context = written[0].tolist()
        assert context[-1] == closing
        lengths.append(len(context) - len(prompt))
        thought = thinkers.tokenizer().decode(context[len(prompt) : -1]).strip()
        assert {x.reasoning for x in (text, first, scored, constrained, prefilled)} == {thought}

        expected = label_logprobs(context + encode("\n"), model)
        assert first.logprobs == pytest.approx(expected, abs=1e-3)
        assert constrained.text == "AB"[expected[1] > expected[0]]
        after_prefill = label_logprobs(context + encode("\nSo:"), model)
        assert prefilled.logprobs == pytest.approx(after_prefill, abs=1e-3)
        option = encode("\nA B")
        each = [logprobs_after(context + option[:n], model)[x] for n, x in enumerate(option)]
        assert scored.logprob == pytest.approx(float(sum(each)), abs=1e-3)
    assert max(lengths) > 6, "no thought outlasted two stages"


def test_one_thought_serves_every_request_of_its_prompt():
    model = Scripted(OPENS, "Hm.</think>\n\nA")
    options = [Score(CHAT, option, **BUDGET) for option in "AB"]
    for requests in ([first_token(), *options], [first_token(), Generate(CHAT, 4, **BUDGET)]):
        model.ask(*requests)
        assert sum(isinstance(job, GenerateJob) for job in model.jobs) == 1


@pytest.mark.parametrize(
    ("name", "script", "thought", "answer"),
    [
        ("qwen3", "<think>\nA\n\nor\n</think>\n\nB\n\nC", "A\n\nor", "B"),
        ("qwen3", "<think>\n\n</think>\n\nB", None, "B"),
        ("qwen3", "B\n\nC", None, "B"),
        ("deepseekv3", "A\n\nor</think>B\n\nC", "A\n\nor", "B"),
        ("mistral_large_4", "[THINK]A\n\nor[/THINK]B\n\nC", "A\n\nor", "B"),
        # A template with no sign of thinking, and a model that thinks all the same.
        ("mistral", "[THINK]A\n\nor[/THINK]B\n\nC", "A\n\nor", "B"),
        ("gptoss", f"{ANALYSIS}A\n\nor<|end|>{FINAL}B<|end|>C", "A\n\nor", "B"),
        (
            "gptoss",
            f"{ANALYSIS}A<|end|><|start|>assistant{ANALYSIS}or<|end|>{FINAL}B",
            "A\n\nor",
            "B",
        ),
        ("gptoss", "<|channel|>final <|constrain|>json<|message|>B", None, "B"),
    ],
)
def test_a_reply_is_split_and_stops_only_in_its_answer(name, script, thought, answer):
    thinking = None if name == "mistral" else "on"
    model = Scripted(trl_template(name), script, thinking, ends=["<|end|>"])
    (reply,) = model.ask(Generate(CHAT, 99, ("\n\n",)))
    assert (reply.reasoning, reply.text, reply.unfinished_thought) == (thought, answer, False)
    assert reply.finish_reason == ("stop" if script.endswith("\n\nC") else "end")
    assert reply.n_tokens == len(encode(script)) + (-1 if script.endswith("C") else 1)


def test_a_tag_that_is_a_token_is_not_closed_by_its_spelling():
    script = encode("a </") + encode("think> b</think>A")
    text, first = Scripted(OPENS, script).ask(Generate(CHAT, 99), first_token())
    assert (text.text, text.reasoning, first.reasoning) == ("A", *["a </think> b"] * 2)


def test_tags_of_several_tokens_work_too():
    words = thinkers.tokenizer(tags_are_tokens=False)
    model = Scripted(trl_template("qwen3"), "<think>Hm.</think>\n\nA", words=words)
    text, first = model.ask(Generate(CHAT, 99), first_token())
    assert (text.text, text.reasoning, first.reasoning) == ("A", "Hm.", "Hm.")
    assert words.decode(model.jobs[-1].context).endswith("assistant\n<think>Hm.</think>\n\n")


@pytest.mark.parametrize(
    ("source", "script", "budget", "finish"),
    [
        (OPENS, "The answer is A, or", 9, "length"),
        (OPENS, "The answer is A", 99, "end"),
        (trl_template("gptoss"), f"{ANALYSIS}The answer is A, or", 20, "length"),
        (trl_template("gptoss"), f"{ANALYSIS}A", 1, "length"),
    ],
    ids=["budget", "end token", "channel", "half a mark"],
)
def test_a_thought_that_does_not_finish_gives_no_answer(source, script, budget, finish):
    requests = [Generate(CHAT, budget), first_token(budget=budget), Score(CHAT, "A", budget)]
    model = Scripted(source, script)
    for reply in [*model.ask(*requests), *model.ask(requests[1])]:
        assert (reply.unfinished_thought, reply.text, reply.finish_reason) == (True, "", finish)
        assert reply.n_tokens == min(budget, len(encode(script)) + 1)


def test_a_shared_thought_is_held_to_each_request_s_own_budget():
    model = Scripted(OPENS, "xxxxxx</think>A")
    text, first = model.ask(Generate(CHAT, 99), first_token(budget=5))
    assert text.text == "A" and first.unfinished_thought


def test_a_model_that_does_not_take_up_its_thought_is_read_at_once():
    model = Scripted(trl_template("qwen3"), "x" * 50)
    text, first = model.ask(Generate(CHAT, 4, **BUDGET), first_token())
    assert (text.text, text.finish_reason, first.reasoning) == ("xxxx", "length", None)
    assert model.jobs[-1].context == model.jobs[0].context


def test_a_prefill_follows_the_thought():
    model, chat = Scripted(OPENS, "Hm.</think>"), (*CHAT, Message("assistant", "So:"))
    text, shown = model.ask(Generate(chat, 2, **BUDGET), Render(chat))
    context = list(model.jobs[-1].context)
    assert context == list(model.jobs[0].context) + encode("Hm.</think>\n\nSo:")
    assert text.reasoning == "Hm." and text.n_tokens > len(encode("Hm.</think>"))
    assert shown.text.endswith("<think>\n[the model's thought]</think>\n\nSo:")


def test_a_large_budget_reserves_little_and_never_cuts_the_prompt():
    model = Scripted(OPENS, "Hm.</think>A")
    model.ask(Generate(CHAT, 4, thought_budget=32_768))
    assert [job.max_tokens for job in model.jobs] == [stages.FIRST_STAGE]
    window = len(model.jobs[0].context) + len(encode("Hm.</think>A"))
    requests = Generate(CHAT, 4, thought_budget=32_768), Score(CHAT, "ABCD", 32_768)
    text, scored = Scripted(OPENS, "Hm.</think>A", window=window).ask(*requests)
    assert (text.text, text.finish_reason, text.truncated) == ("A", "length", 0)
    assert scored.unfinished_thought and not scored.truncated


def test_a_sample_does_not_depend_on_its_budget(monkeypatch):
    monkeypatch.setattr(stages, "FIRST_STAGE", 4)
    backend = loaded(thinkers.model(), OPENS)
    short, long, other = ask(
        backend,
        *(Generate(CHAT, n, (), Sampling(1, 1, 0, r)) for n, r in [(9, 0), (20, 0), (9, 1)]),
    )
    assert long.reasoning.startswith(short.reasoning[:-1]) and other.reasoning != short.reasoning


def test_a_system_prompt_can_undo_the_switch():
    asks = "messages[0].role == 'system' and '/think' in messages[0].content"
    template = ChatTemplate(
        tiny.TEMPLATE + f"{{% if not (enable_thinking or {asks}) %}}<think></think>{{% endif %}}"
    )
    contexts = [CHAT, (Message("system", "/think"), *CHAT), (Message("system", "Hi"), *CHAT), "Q"]
    assert [template.thinks(context) for context in contexts] == [False, True, False, False]
    # With --max-tokens nothing else tells the request from one that was answered with no thought.
    backend = loaded(thinkers.model(), template.source)
    keys = [backend.fingerprint_for(Generate(context, 9)) for context in contexts]
    assert [key == backend.fingerprint for key in keys] == [True, False, True, True]


def test_a_run_records_what_the_template_did():
    folder = tiny.save("model", template=SWITCHED)
    options = {"readout": "text,first-token", "max_tokens": 4}
    off = measurand.run(questions(count=2), folder, **options)
    on = measurand.run(questions(count=2), folder, thinking="low", **options)
    setups = [(x.details["setup"]["thinking"], x.details["setup"]["effort"]) for x in (off, on)]
    assert setups == [("off", None), ("on", None)]
    assert on.observations()["status"].to_list() == ["cut_off"] * 4
    assert off.observations()["response_tokens"].drop_nulls().to_list() == [4, 4]
    assert ["thinking-switch" in {f.code for f in x.findings} for x in (off, on)] == [False, True]
    plan = measurand.run(questions(count=2), folder, thinking="on", dry_run=True)
    assert plan.details["prompts"][0]["text"].endswith("[assistant]\n<think>\n")
    assert plan.details["cost"]["thought_budget"] == 32_768


def test_first_tokens_alone_show_whether_a_model_thought():
    may_think = tiny.TEMPLATE + "{# Earlier turns lose what stands before </think>. #}"
    for source, expected in [(OPENS, "on"), (may_think, "off")]:
        model = loaded(thinker(), source)
        result = measurand.run(questions(count=2), model, readout="first-token", max_tokens=40)
        assert (model.describe()["thinking"], result.details["setup"]["thinking"]) == (
            "on",
            expected,
        )


def test_knowing_whether_a_model_thinks_imports_nothing_heavy():
    program = (
        "import sys; from measurand.backends.local.backend import LocalBackend;"
        "print(LocalBackend(sys.argv[1], device='cpu', thinking='on').describe()['thinking'],"
        "{'torch', 'transformers'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, tiny.save("model", template=SWITCHED)]
    assert subprocess.check_output(command, text=True) == "on set()\n"


def test_the_fingerprint_changes_with_thinking_alone():
    folder = tiny.save("model", template=SWITCHED)
    default, off, on = (LocalBackend(folder, thinking=x).fingerprint for x in (None, "off", "on"))
    assert default == off != on


@pytest.mark.parametrize(
    ("template", "options", "message"),
    [
        (None, {"thinking": "on"}, "--thinking on works through the chat template, and model has"),
        (SWITCHED, {"thinking": "low", "chat": False}, "--no-chat leaves it out"),
        (None, {"template_arg": "a=1"}, "--template-arg works through"),
    ],
    ids=["no template", "no chat", "argument"],
)
def test_thinking_needs_a_chat_template(template, options, message):
    with pytest.raises(UsageError, match=message):
        measurand.run(questions(count=2), tiny.save("model", template=template), **options)
