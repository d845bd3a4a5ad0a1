"""Each kind of server gets the readouts that it really supports."""

import json

import polars as pl
import pytest

import measurand
from measurand import UsageError
from measurand.core.records import Item
from tests.fakes import AlwaysA, Fair, failing, levels, questions, untimed
from tests.servers import HABITS, Quiz, error

pytestmark = pytest.mark.slow

TEXT, FIRST, SCORES, CONSTRAINED = "text", "first-token", "likelihood", "constrained"
WORKING = {
    "openai": {TEXT, FIRST, CONSTRAINED},
    "reasoning": {TEXT},
    "chat-only": {TEXT},
    "vllm": {TEXT, FIRST, SCORES, CONSTRAINED},
    "sglang": {TEXT, FIRST, CONSTRAINED},
    "llama": {TEXT, FIRST, CONSTRAINED},
    "ollama": {TEXT, FIRST, CONSTRAINED},
    "transformers": {TEXT},
    "anthropic": {TEXT, CONSTRAINED},
    "anthropic-new": {TEXT, CONSTRAINED},
}


def accuracies(result):
    found = (e for e in result.estimates if e.name == "accuracy" and len(e.by) == 3)
    return {e.by["readout"]: e.value for e in found}


def rows(result, **which):
    return pl.read_parquet(result.run / "observations.parquet").filter(**which)


@pytest.mark.parametrize("kind", HABITS)
def test_an_audit_keeps_what_works_and_scores_as_the_model_does_directly(kind, serve, ask):
    direct = accuracies(measurand.audit(questions(count=4), Fair(), factors="readout"))
    result = ask(serve(kind), 4, measurand.audit)
    assert accuracies(result) == {readout: direct[readout] for readout in WORKING[kind]}
    dropped = {f.by["readout"] for f in result.findings if f.code == "readout-dropped"}
    assert dropped == set(direct) - WORKING[kind]
    assert not failing(result)
    plain = HABITS[kind].plain == "raw"
    assert ("no-chat" in result.details["cost"]["variants"]["format"]) == plain
    assert ("no-chat" in result.details["cost"]["skipped"]) != plain


def test_an_audit_finds_a_bias_behind_a_server(serve, ask):
    result = ask(serve(model=Quiz(AlwaysA())), 40, measurand.audit, factors="order")
    assert levels(result, "order-bias") == ["fail", "fail"]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("llama", {"readout": SCORES, "chat": False}, "of a prompt.*first-token or --readout text"),
        ("sglang", {"readout": SCORES}, "With --no-chat, likelihood works"),
        ("chat-only", {"readout": FIRST}, "no log probabilities.*Use --readout text or"),
        ("anthropic", {"readout": "text,first-token"}, "Use --readout text"),
        ("chat-only", {"readout": CONSTRAINED}, "no constrained output"),
        ("reasoning", {"readout": FIRST}, "without thinking"),
        ("reasoning", {"temperature": 0.7}, "Leave --temperature out"),
        ("ollama", {"chat": False}, "Leave --no-chat out"),
        ("anthropic", {"chat": False}, "Leave --no-chat out"),
        ("openai", {"prefill": "So"}, "Leave --prefill out"),
        ("ollama", {"prefill": "So"}, "Leave --prefill out"),
        ("anthropic-new", {"prefill": "So"}, "Leave --prefill out"),
        ("vllm", {"readout": "perplexity"}, "first token"),
        ("vllm", {"readout": SCORES, "unconditional": True}, "Leave --unconditional out"),
    ],
)
def test_what_was_asked_for_by_name_is_an_error_before_any_question(
    kind, options, message, serve, ask
):
    with pytest.raises(UsageError, match=message):
        ask(server := serve(kind), **options)
    assert not server.questions


@pytest.mark.parametrize("kind", ["vllm", "sglang", "llama", "anthropic"])
def test_a_prefill_is_continued_and_is_no_part_of_the_response(kind, serve, ask):
    result = ask(serve(kind), prefill="I pick", readout=TEXT)
    assert set(rows(result, readout=TEXT)["response"]) <= {" A", " B", " C", " D"}


def test_a_task_that_is_usually_scored_by_likelihood_falls_back_with_a_notice(serve, caplog):
    items = [Item(str(n), "Question?", (f"right{n}", f"wrong{n}"), 0) for n in range(4)]
    task = measurand.Task("cloze", (measurand.Subtask(items),), readouts=(SCORES,))
    server = serve("llama", Quiz(Fair(knows=1)))
    result = measurand.run(task, server.name, base_url=server.url)
    assert accuracies(result) == {FIRST: 1, TEXT: 1}
    assert "not by likelihood" in caplog.text and levels(result, "readout-dropped")


def test_a_base_model_is_asked_in_plain_text(serve, ask):
    server = serve("vllm", fault=lambda b: error(400, "No template.") if "messages" in b else None)
    result = ask(server)
    assert result.details["setup"]["chat"] is False and set(accuracies(result)) == {FIRST, TEXT}


def test_a_server_with_fewer_top_tokens_is_asked_for_five(serve, ask):
    server = serve(
        fault=lambda b: error(400, "At most 5.") if b.get("top_logprobs", 0) > 5 else None
    )
    assert FIRST in accuracies(ask(server))
    assert {body["top_logprobs"] for body in server.questions} == {5}


@pytest.mark.parametrize(
    ("field", "status", "said"),
    [
        ("top_k", 500, "Oops."),
        ("frequency_penalty", 400, "Unknown name frequencyPenalty."),
        ("seed", 422, "Bad request."),
    ],
)
def test_a_field_that_a_server_cannot_take_is_left_out(field, status, said, serve, ask):
    server = serve("llama", fault=lambda body: error(status, said) if field in body else None)
    assert not levels(ask(server), "incomplete") and server.questions[0]["temperature"] == 0


def test_a_thinking_budget_fits_in_the_probes(serve, ask):
    def check(body):
        small = body["max_tokens"] <= 1024
        return error(400, "max_tokens must be greater than budget_tokens.") if small else None

    server, thinking = serve("chat-only", fault=check), {"thinking": {"budget_tokens": 1024}}
    with pytest.raises(UsageError, match="must be greater"):
        ask(server, extra_body=thinking)
    assert TEXT in accuracies(ask(server, extra_body=thinking, max_tokens=2000))


def test_a_passing_404_is_not_remembered(serve, ask):
    server = serve("vllm", fault=lambda b: error(404, "Not found.") if "messages" in b else None)
    assert not ask(server).details["setup"]["chat"]
    server.fault = None
    assert ask(server).details["setup"]["chat"]


@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
def test_a_dry_run_needs_no_key(model):
    assert measurand.audit(questions(count=2), model, dry_run=True).details["cost"]["requests"]


def test_thinking_is_switched_off_unless_the_user_sets_it(serve, ask):
    assert ask(serve("sglang")).details["setup"]["server"]["thinking"] == "off"
    on = ask(serve("sglang"), extra_body='{"chat_template_kwargs": {"enable_thinking": true}}')
    assert on.details["setup"]["server"]["thinking"] == "on" and set(accuracies(on)) == {TEXT}
    assert set(rows(on, readout=TEXT)["reasoning"]) == {"Perhaps D."}


def test_settings_are_explicit_and_those_refused_are_reported(serve, ask):
    result = ask(server := serve("vllm"))
    wanted = {"temperature": 0, "top_p": 1, "frequency_penalty": 0, "repetition_penalty": 1}
    assert all(wanted.items() <= body.items() for body in server.questions)
    assert not levels(result, "not-greedy")
    result = ask(server := serve("reasoning"))
    assert all(body["max_completion_tokens"] == 128 + 32_768 for body in server.questions)
    assert levels(result, "not-greedy") == ["warn"]


def test_each_sample_has_a_seed_of_its_own_that_a_repeat_sends_again(serve, ask):
    seeds = []
    for _ in range(2):
        ask(server := serve(), 3, temperature=0.7, top_p=0.9, repeats=2)
        assert {(body["temperature"], body["top_p"]) for body in server.questions} == {(0.7, 0.9)}
        seeds.append({body["seed"] for body in server.questions})
    assert seeds[0] == seeds[1] and len(seeds[0]) == 6


def test_a_server_that_samples_only_when_told_to_is_told(serve, ask):
    def sample(body, reply):
        if json.loads(body.get("generation_config", "{}")).get("do_sample"):
            reply["choices"][0]["message"]["content"] += f" {body['seed']}"

    result = ask(serve("transformers", edit=sample), 2, temperature=0.7, repeats=2)
    assert rows(result, readout=TEXT)["response"].n_unique() == 4


def test_a_repeat_sends_nothing_until_the_version_changes(serve, ask):
    first = ask(server := serve("chat-only"))
    sent = len(server.log)
    assert ask(server).estimates == untimed(first) and len(server.log) == sent
    server.kind = "openai"
    assert FIRST in accuracies(ask(server, model_version="2")) and len(server.questions) == 16


def test_a_model_that_is_not_there_yet_is_not_remembered_as_missing(serve, ask):
    server = serve(fault=lambda body: error(404, "No such model."))
    with pytest.raises(UsageError, match=r"No such model\. Check the model's name"):
        ask(server)
    server.fault = None
    assert ask(server).details["setup"]["chat"]


def test_a_dry_run_sends_nothing_and_foretells_the_requests(serve, ask):
    server = serve()
    cost = ask(server, 30, measurand.preview).details["cost"]
    assert not server.log and cost["assumed"]
    done = ask(server, 30)
    assert (cost["requests"], cost["cached"]) == (len(server.questions), 0) == (30, 0)
    assert 0.5 < cost["tokens_to_read"] / rows(done, readout=TEXT)["prompt_tokens"].sum() < 2
    later = ask(server, 40, measurand.preview).details["cost"]
    assert (later["requests"], later["cached"], later["assumed"]) == (40, 30, False)


def test_an_audit_foretells_its_requests(serve, ask):
    cost = ask(server := serve("llama"), study=measurand.audit).details["cost"]
    assert cost["requests"] == sum("Answer:" in json.dumps(body) for body in server.log)
    sent = len(server.log)
    again = ask(server, study=measurand.audit, dry_run=True).details["cost"]
    assert again["cached"] == cost["requests"] and len(server.log) == sent


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("some/model", {"base_url": "http://127.0.0.1:1/v1"}, "--base-url is for a model behind"),
        (
            "openai:m",
            {"base_url": "http://127.0.0.1:1", "dtype": "float16"},
            "--dtype is for local",
        ),
        ("openai:m", {"base_url": "localhost:8000"}, "must be a URL"),
        ("openai:", {"base_url": "http://127.0.0.1:1"}, "after the colon"),
        ("openai:m", {"extra_body": "top_k=4"}, "Not JSON"),
        ("openai:m", {"extra_body": {"temperature": 1}}, "sets temperature itself"),
    ],
)
def test_flags_that_cannot_work_are_named(model, options, message):
    with pytest.raises(UsageError, match=message):
        measurand.run(questions(count=1), model, **options)
