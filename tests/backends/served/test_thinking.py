"""Models that think behind a server: the split, the switch, the budget, and what was cached."""

import json
from contextlib import ExitStack
from dataclasses import replace

import polars as pl
import pytest

import measurand
from measurand import UsageError
from measurand.backends.protocol import (
    Distribution,
    Failure,
    Generate,
    Generated,
    NextToken,
    Sampling,
)
from measurand.backends.served.budgets import Limits
from measurand.backends.served.openai import OpenAI
from measurand.backends.served.scores import distribution, respelled
from measurand.backends.served.wire import CallError, Completion
from measurand.core.records import Message, Usage
from measurand.core.settings import Settings
from measurand.runs.cache import open_cache
from measurand.runs.cache_keys import request_key
from measurand.runs.runner import Runner
from measurand.runs.thoughts import with_thought_budget
from measurand.session.models import open_backend
from tests.fakes import Fair, levels, questions
from tests.servers import Quiz, Server, error, is_question
from tests.thinking_servers import THOUGHT, Claude, Gpt, Thinker

ASKED = (Message("user", "Question 1?\nA. wrong\nB. right\nAnswer:"),)
TEXT, FIRST = Generate(ASKED, 128), NextToken(ASKED, ("A", "B"), ("", " "))
STYLES = "reasoning", "reasoning_content", "reasoning_details", "parts", "counted", "tagged"
ALWAYS, SONNET = ("adaptive",), ("adaptive", "between_tools")
REASONING_ONLY = "medium", "low", "high"
USED = Usage(20, None, 128)


@pytest.fixture
def start():
    """Start a mock whose model knows every answer."""
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(replace(server, **fresh()))


def fresh():
    return {"model": Quiz(Fair(knows=1)), "log": [], "headers": [], "faults": []}


def backend_of(server, **settings):
    return open_backend(server.name, Settings(base_url=server.url, **settings))


def reply_of(backend, request=TEXT):
    limit = backend.probes.settings.max_tokens
    if backend.thinks(request):
        request = with_thought_budget(request, limit)
    with open_cache() as cache:
        return Runner(backend, cache).ask([request])[0]


@pytest.mark.parametrize("style", [*STYLES, "opened"])
def test_a_thought_is_kept_apart_and_one_that_is_cut_off_has_no_answer(style, start):
    server = start(Thinker(style=style))
    backend = backend_of(server)
    whole = reply_of(backend)
    assert (whole.text, whole.unfinished_thought) == ("B", False)
    assert whole.reasoning == (None if style == "counted" else THOUGHT)
    assert backend.lacks(FIRST) and backend.describe()["thinking"] == "on"
    cut = reply_of(backend_of(server, max_tokens=40), Generate(ASKED, 40))
    assert (cut.text, cut.unfinished_thought) == ("", True)
    assert server.questions[-1]["max_tokens"] == 40


def test_a_guess_in_a_thought_that_the_template_opened_is_never_scored(start, ask):
    server = start(Thinker(style="opened"))
    result = ask(server, 4)
    assert result.estimate("accuracy", readout="text").value == 1
    assert levels(result, "readout-dropped") and result.details["setup"]["thinking"] == "on"
    cut = pl.read_parquet(ask(server, 4, max_tokens=40).run / "observations.parquet")
    assert set(cut.select("status", "response", "score").rows()) == {("cut_off", "", 0)}


def test_the_first_token_is_read_once_an_unmarked_thought_is_switched_off(start):
    backend = backend_of(start(Thinker(style="opened", switchable=True)))
    assert reply_of(backend, FIRST).top_token == "B" and backend.describe()["thinking"] == "off"


@pytest.mark.parametrize("is_echo", [True, False])
def test_an_empty_thought_is_none_if_the_server_only_repeats_the_templates_tags(is_echo, start):
    def tag(body, reply):
        message = reply["choices"][0]["message"]
        tagged = f"<think>\n\n</think>\n{message['content']}"
        message["content"] = tagged if is_echo or body["max_tokens"] > 1 else "<think>"

    backend = backend_of(start(Server("llama", edit=tag)))
    assert reply_of(backend).text == "B" and backend.thinks(TEXT) != is_echo
    if is_echo:
        assert reply_of(backend, FIRST).top_token == "B"
        assert reply_of(backend, Generate(ASKED, 8, allowed=("A", "B"))).text == "B"
        prefilled = Generate((*ASKED, Message("assistant", "I pick")), 128)
        assert reply_of(backend, prefilled).text == " B"


def test_the_tag_of_an_empty_thought_that_a_parser_removed_is_no_first_token(start):
    def tag(body, reply):
        if body.get("logprobs") and (always or is_question(body)):
            reply["choices"][0]["logprobs"]["content"][0]["token"] = "<think>"

    always = True
    assert backend_of(start(Server("llama", edit=tag))).lacks(FIRST)
    always = False
    assert reply_of(backend_of(start(Server("llama", edit=tag))), FIRST).reasoning == ""


@pytest.mark.parametrize(("words", "rambles"), [(50, False), (3000, True)])
def test_a_wordy_model_is_not_taken_to_think(words, rambles, start):
    server = start(Thinker(default=False, window=1000))
    server.model.write = lambda text: "one " * words
    backend = backend_of(server)
    assert not backend.thinks(TEXT) and not backend.lacks(FIRST)
    assert ("thinking-switch" in backend.cautions()) == rambles
    assert backend_of(server, thinking="on").thinks(TEXT) == rambles


ON = {"enable_thinking": True, "thinking": True}
ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("server", "wanted", "sent", "state", "warned"),
    [
        (Thinker(default=False), None, {}, None, False),
        (Thinker(default=False), "on", {}, None, True),
        (Thinker(), "off", {}, "on", True),
        (Thinker(default=False, switchable=True), "on", {"chat_template_kwargs": ON}, "on", False),
        (Thinker(), "low", {"reasoning_effort": "low"}, "on", False),
        (Gpt(), None, {"temperature": 0}, None, False),
        (Gpt(), "high", {"reasoning_effort": "high"}, "on", False),
        (Gpt(efforts=("low", "none")), None, {"reasoning_effort": "none"}, "off", False),
        (Gpt(efforts=REASONING_ONLY), None, {}, "on", False),
        (Gpt(efforts=("none", "medium")), "high", {"reasoning_effort": "medium"}, "on", True),
        (Claude(), None, {"thinking": {"type": "disabled"}, "temperature": 0}, "off", False),
        (Claude(), "medium", {"thinking": {"type": "enabled", "budget_tokens": 8192}}, "on", False),
        (Claude(types=SONNET), None, {"thinking": {"type": "between_tools"}}, "off", False),
        (Claude(types=SONNET), "on", {"thinking": ADAPTIVE}, "on", False),
        (Claude(types=ALWAYS), None, {}, "on", False),
        (Claude(types=ALWAYS), "off", {}, "on", True),
        (Claude(types=ALWAYS), "low", {"output_config": {"effort": "low"}}, "on", False),
    ],
)
def test_each_vendors_switch_is_found_and_what_happened_is_recorded(
    server, wanted, sent, state, warned, start
):
    backend = backend_of(server := start(server), thinking=wanted)
    reply = reply_of(backend)
    (body,) = server.questions
    assert reply.text == "B" and sent.items() <= body.items()
    assert server.thinks(body) == (state == "on") == backend.thinks(TEXT)
    assert backend.describe()["thinking"] == state
    assert ("thinking-switch" in backend.cautions()) == warned


def test_a_model_that_thinks_only_on_hard_questions_is_asked_one(start):
    server = start(Thinker())
    server.thinks = lambda body: "reasoning" in body and "Count" not in str(body)
    assert reply_of(backend_of(server, thinking="on")).reasoning == THOUGHT


def test_thinking_that_the_user_set_in_the_body_gets_a_budget(start):
    server = start(Claude(types=("disabled", "adaptive")))
    assert backend_of(server, extra_body={"thinking": {"type": "adaptive"}}).thinks(TEXT)
    assert not backend_of(server, extra_body={"thinking": {"type": "disabled"}}).thinks(TEXT)


def test_a_model_that_thinks_and_so_refuses_a_temperature_can_be_sampled_at_1(start):
    backend = backend_of(server := start(Claude()), thinking="on")
    assert backend.lacks(replace(TEXT, sampling=Sampling(0.6, 1.0, 0, 0))).flag == "--temperature"
    assert reply_of(backend, SAMPLED).text == "B" and "temperature" not in server.questions[0]


def test_a_template_argument_joins_the_switch_and_is_refused_where_there_is_no_template(start):
    server = start(Thinker(switchable=True))
    reply_of(backend := backend_of(server, template_arg="persona=pirate"))
    sent = server.questions[0]["chat_template_kwargs"]
    assert (sent["persona"], sent["enable_thinking"], backend.cautions()) == ("pirate", False, {})
    reply_of(ignored := backend_of(server, template_arg="mood=glad"))
    assert len(server.questions) == 2 and "template-arg" in ignored.cautions()
    for vendor in (Gpt(), Claude()):
        with pytest.raises(UsageError, match="refused --template-arg"):
            reply_of(backend_of(start(vendor), template_arg="persona=pirate"))


@pytest.mark.parametrize(("wanted", "budget"), [(None, 0), ("high", 32_768)])
def test_a_dry_run_goes_by_the_flag(wanted, budget, start, ask):
    cost = ask(server := start(Thinker()), 2, measurand.preview, thinking=wanted).details["cost"]
    assert (cost["thought_budget"], cost["assumed"], server.log) == (budget, True, [])


@pytest.mark.parametrize(
    ("server", "least", "most"),
    [
        (Thinker(window=4096), 3900, 4096),
        (Gpt(efforts=REASONING_ONLY, most=16_384), 16_384, 16_384),
        (Claude(most=8192), 8192, 8192),
        # More than the SDK's own methods send without streaming.
        (Claude(), 32_896, 32_896),
    ],
)
def test_a_budget_is_lowered_to_what_the_server_takes(server, least, most, start):
    backend = backend_of(server := start(server), thinking="on")
    assert reply_of(backend).text == "B"
    body, asked = server.questions[-1], len(server.questions)
    assert least <= (body.get("max_tokens") or body["max_completion_tokens"]) <= most
    assert reply_of(backend, Generate(ASKED, 100)).text == "B"
    assert len(server.questions) == asked + 1


@pytest.mark.parametrize(
    ("said", "lowered"),
    [
        ("max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=4096.", 4032),
        ("Requested token count exceeds the model's maximum context length of 4096 tokens.", 4032),
        ("input length and `max_tokens` exceed context limit: 9 + 32000 > 4096", 4032),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("`max_completion_tokens` must be less than or equal to `8192`", 8192),
        ("maxOutputTokens is out of range", 16_000),
        ("Invalid role.", None),
    ],
)
def test_a_limit_is_read_from_each_servers_words(said, lowered):
    assert Limits().lowered(32_000, "", CallError(said, 400)) == lowered


def test_the_users_budget_is_neither_lowered_nor_raised(start):
    large = backend_of(start(Claude(most=8192)), max_tokens=9000)
    assert "9000 > 8192" in reply_of(large, Generate(ASKED, 9000)).error
    assert backend_of(start(Gpt()), max_tokens=4).lacks(Generate(ASKED, 4)).flag == "--max-tokens"
    manual = backend_of(start(Claude()), thinking="on", max_tokens=400)
    assert "1,025" in manual.lacks(Generate(ASKED, 400)).what


@pytest.mark.parametrize(("server", "budget"), [(Gpt(), 16), (Server("vllm"), 1)])
def test_a_first_token_gets_the_least_budget_that_the_server_takes(server, budget, start):
    server = start(server)
    assert reply_of(backend_of(server), FIRST).top_token == "B"
    (body,) = server.questions
    assert (body.get("max_tokens") or body["max_completion_tokens"]) == budget


def test_an_error_about_the_budget_is_a_failure_and_is_not_cached(start):
    said = "Could not finish the message because max_tokens or model output limit was reached."
    server = start(Gpt(fault=lambda body: error(400, said) if is_question(body) else None))
    assert isinstance(reply_of(backend_of(server)), Failure) and len(server.questions) == 1
    server.fault = None
    assert reply_of(backend_of(server)).text == "B"


SAMPLED = replace(TEXT, sampling=Sampling(1.0, 1.0, 0, 0))
SPACED = NextToken(ASKED, ("A", "B"), (" ",))
ANSWER = Generated("A", "end", usage=USED)
OPENED = Thinker(style="opened", switchable=True)


@pytest.mark.parametrize(
    ("server", "request_", "stored", "is_kept"),
    [
        (Gpt(), TEXT, ANSWER, True),
        (Gpt(), FIRST, Distribution((-1.0, -2.0), "A"), True),
        (Gpt(), FIRST, Generated("", "length", usage=Usage()), False),
        (Gpt(), TEXT, Generated("", "length", usage=Usage()), False),
        (Gpt(), SPACED, Distribution((-9.0, -9.0), "B", censored=(True, True)), False),
        (Gpt(), FIRST, Distribution((-9.0, -3.0), "\u2581B", censored=(True, False)), False),
        (OPENED, TEXT, Generated("The answer is D. Wait", "length", usage=USED), False),
        (OPENED, FIRST, Distribution((-1.0, -2.0), "Okay"), False),
        (Claude(), TEXT, ANSWER, True),
        (Claude(types=SONNET), TEXT, Generated("", "length", usage=USED), False),
        (Thinker(), TEXT, replace(ANSWER, text="<think>Hm.</think>A"), True),
        (Thinker(), TEXT, Generated("", "length", reasoning="Hm", usage=USED), False),
        (Thinker(), SAMPLED, replace(ANSWER, reasoning="Hm."), False),
    ],
)
def test_a_reply_that_the_release_cached_is_asked_again_once_if_it_may_be_wrong(
    server, request_, stored, is_kept, start
):
    backend = backend_of(server := start(server))
    with open_cache() as cache:
        cache.put([(request_key(backend.fingerprint, request_), stored)])
        cache.flush()
    first, second = reply_of(backend, request_), reply_of(backend_of(server), request_)
    assert first == second and len(server.questions) == (0 if is_kept else 1)
    said = first.top_token if isinstance(first, Distribution) else first.text
    assert said.strip() == ("A" if is_kept else "B")


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ([("B", -0.1), ("A", -3.0)], (-3.0, -0.1)),
        ([("\u2581B", -0.1), ("\u2581A", -3.0), ("A", -4.0)], (-3.0, -0.1)),
        ([("\u0120B", -0.1), ("\u0120A", -3.0)], (-3.0, -0.1)),
        # This server keeps spaces, so the bare letter is another token.
        ([("A", -0.5), (" B", -2.0), (" A", -3.0)], (-3.0, -2.0)),
    ],
)
def test_a_label_is_found_however_its_leading_space_is_spelled(top, expected):
    reply = Completion("", "end", Usage(), first_token=top[0][0], top=top)
    first = distribution(SPACED, respelled(reply, SPACED.leads))
    assert (first.logprobs, first.censored, first.written_token) == (expected, (), None)


def test_the_written_token_keeps_its_probability_when_a_rarer_one_is_spelled_alike():
    scores = {"tokens": ["B"], "token_logprobs": [-0.1], "top_logprobs": [{"B": -9.0, "A": -3.0}]}
    body = {"choices": [{"text": " B", "finish_reason": "length", "logprobs": scores}]}
    assert dict(OpenAI().parse(json.dumps(body).encode()).top) == {"B": -0.1, "A": -3.0}


def test_an_audit_of_thinking_keeps_the_headers_and_warns_that_the_variant_samples(start):
    server = start(Gpt())
    options = {"base_url": server.url, "http_header": {"x-route": "west"}, "readout": "text"}
    result = measurand.audit(questions(count=2), server.name, factors="thinking", **options)
    assert {headers["x-route"] for headers in server.headers} == {"west"}
    (warning,) = [x.message for x in result.findings if x.code == "not-greedy"]
    assert warning.startswith("With --thinking on")
