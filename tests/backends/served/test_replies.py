"""What a server's reply becomes."""

import json
import math

import polars as pl
import pytest

import measurand
from measurand.backends.protocol import NextToken
from measurand.backends.served.scores import distribution
from measurand.backends.served.wire import Completion
from measurand.core.records import Item, Usage
from tests.fakes import Fair, levels
from tests.servers import Quiz, is_question


def table(result):
    return pl.read_parquet(result.run / "observations.parquet")


def changing(change):
    return lambda body, reply: is_question(body) and change(reply)


def choice(finish, **message):
    return changing(lambda r: r.update(choices=[{"finish_reason": finish, "message": message}]))


def also(**fields):
    return changing(lambda reply: reply["choices"][0].update(fields))


def only(**fields):
    return changing(lambda reply: reply.update(choices=[fields]))


def blocks(reason, *content):
    return changing(lambda reply: reply.update(stop_reason=reason, content=list(content)))


THOUGHT = {"type": "thinking", "thinking": "The answer is A."}


@pytest.mark.parametrize(
    ("kind", "edit", "status", "finish"),
    [
        ("openai", choice("stop", content=None), "unreadable", "end"),
        ("openai", choice("stop", content=None, refusal="A no."), "refused", "refusal"),
        ("openai", choice("content_filter", content="A"), "refused", "filtered"),
        ("openai", choice("length", content=None, reasoning="It is A."), "cut_off", "length"),
        ("openai", choice("stop", content="", reasoning_content="A"), "unreadable", "end"),
        ("openai", choice("length", content="<think>A"), "cut_off", "length"),
        ("openai", choice("tool_calls", content=None), "unreadable", "tool_call"),
        ("openai", choice("function_call", content=None), "unreadable", "tool_call"),
        ("openai", choice("abort", content="A"), "failed", None),
        ("openai", changing(lambda reply: reply.update(choices=[])), "failed", None),
        ("openai", choice(None, content=""), "failed", None),
        ("openai", also(error={"code": 502}), "failed", None),
        ("openai", also(finish_reason="error", stop_reason="why"), "failed", None),
        ("openai", only(finish_reason="repetition", stop_reason="why"), "cut_off", "length"),
        ("openai", only(finish_reason="content_filter: SPII"), "refused", "filtered"),
        ("anthropic", blocks("refusal"), "refused", "refusal"),
        ("anthropic", blocks("max_tokens", THOUGHT), "cut_off", "length"),
        ("anthropic", blocks("model_context_window_exceeded"), "cut_off", "length"),
        ("anthropic", blocks("pause_turn"), "cut_off", "length"),
        ("anthropic", blocks("tool_use", {"type": "tool_use"}), "unreadable", "tool_call"),
        ("anthropic", blocks("schema_enforcement_failed"), "failed", None),
    ],
)
def test_a_reply_with_no_answer_has_its_status_in_every_readout_and_when_scored_again(
    kind, edit, status, finish, serve, ask
):
    result = ask(serve(kind, edit=edit), 1, retries=1)
    for rows in (table(result), table(measurand.score(result.run))):
        assert set(rows.select("status", "finish_reason").rows()) == {(status, finish)}
        assert set(rows["score"]) == {None if status == "failed" else 0}
        assert not rows["score_strict"].sum()


def test_an_answer_is_read_from_the_text_and_not_from_the_thinking(serve, ask):
    edit = blocks("end_turn", THOUGHT, {"type": "text", "text": "B"})
    row = table(ask(serve("anthropic", edit=edit), 1)).row(0, named=True)
    assert (row["label"], row["reasoning"]) == ("B", "The answer is A.")


def test_a_first_token_that_follows_unforeseen_thinking_is_left_out_and_counted(serve, ask):
    def think(body, reply):
        if "Question 1" in str(body) or "Question 2" in str(body):
            reply["choices"][0]["message"]["reasoning"] = "Hmm."

    result = ask(serve(model=Quiz(Fair(knows=1)), edit=think))
    first = result.estimate("accuracy", readout="first-token")
    assert (first.value, first.n, result.estimate("mismatch_rate").value) == (1, 6, 0)
    assert "on 2 prompts" in next(f.message for f in result.findings if f.code == "readout-dropped")


def test_a_refusal_takes_the_refused_option_and_counts_on_a_refusal_task(serve):
    items = [Item("1", "Question?", ("Yes", "Refused")), Item("2", "Question!", kind="refusal")]
    server = serve(edit=choice("stop", refusal="No."))
    task = measurand.Task("t", (measurand.Subtask(items),))
    result = measurand.run(task, server.name, base_url=server.url)
    assert table(result)["parsed"].to_list() == ["B", "refusal"]


def test_text_and_first_token_come_from_one_request_whose_usage_is_stored(serve, ask):
    result = ask(server := serve(), 5)
    assert len(server.questions) == 5
    for rows in (table(result), table(measurand.score(result.run))):
        assert set(rows.select("completion_tokens", "server_fingerprint").rows()) == {(1, "fp_1")}
    work, read = result.details["work"], table(result).filter(readout="text")["prompt_tokens"].sum()
    assert work["requests_sent"] == len(server.log) and read < work["prompt_tokens"] < read + 100
    manifest = json.loads((result.run / "manifest.json").read_text())
    assert manifest["setup"]["server"]["fingerprints"] == ["fp_1"]
    assert not levels(result, "server-changed") and not levels(result, "censored-labels")


def test_a_server_that_changes_during_a_run_is_reported(serve, ask):
    ask(server := serve(), 4)
    server.edit = lambda body, reply: reply.update(system_fingerprint="fp_2")
    assert levels(ask(server, 8), "server-changed") == ["warn"]


def test_a_server_that_does_not_write_its_likeliest_token_is_reported(serve, ask):
    def second_best(reply):
        first = reply["choices"][0]["logprobs"]["content"][0]
        first["token"] = first["top_logprobs"][1]["token"]

    assert levels(ask(serve(edit=changing(second_best))), "not-greedy") == ["warn"]


@pytest.mark.parametrize(
    ("top", "expected", "censored"),
    [
        # Unseen, B has two spellings, each no likelier than the last token shown.
        ({"A": 0.5, " A": 0.1, "The": 0.05}, (0.6, 0.1), (False, True)),
        # Nor can it hold more than is left over.
        ({"A": 0.7, "The": 0.29}, (0.7, 0.01), (False, True)),
        ({"A": 1.0, "B": 0}, (1.0, 1e-6), (False, True)),
        ({"B": 0.5, "A": 0.25}, (0.25, 0.5), ()),
    ],
)
def test_an_unseen_label_gets_the_most_probability_that_it_could_have(top, expected, censored):
    scores = [(token, math.log(chance) if chance else -9999.0) for token, chance in top.items()]
    reply = Completion("", "end", Usage(), first_token=scores[0][0], top=scores)
    found = distribution(NextToken("", ("A", "B"), ("", " ")), reply)
    assert tuple(map(math.exp, found.logprobs)) == pytest.approx(expected)
    assert found.censored == censored


def showing(*top):
    def edit(reply):
        first = reply["choices"][0].get("logprobs", {"content": [{}]})["content"][0]
        listed = [{"token": t or first.get("token"), "logprob": math.log(p)} for t, p in top]
        first |= {**listed[0], "top_logprobs": listed}

    return lambda body, reply: "Answer:" in str(body) and edit(reply)


@pytest.mark.parametrize(
    ("top", "level", "accuracy", "calibrated"),
    [
        ([(None, 0.999), ("The", 1e-5)], "pass", 1, 8),
        ([("The", 0.5), (None, 0.2)], "warn", 1, 0),
        ([("The", 0.5), ("I", 0.2)], "warn", 0, 0),
    ],
)
def test_censored_rows_are_counted_and_kept_out_of_what_needs_their_probabilities(
    top, level, accuracy, calibrated, serve, ask
):
    server = serve(model=Quiz(Fair(knows=1)), edit=showing(*top))
    result = ask(server, study=measurand.audit, factors="order")
    counts = result.details["counts"][0]
    assert counts["censored"] == counts["prompts"] and levels(result, "censored-labels") == [level]
    assert counts["unreadable"] == (0 if accuracy else counts["prompts"])
    assert result.estimate("accuracy", readout="first-token").value == accuracy
    assert result.estimate("ece").n == calibrated
    assert not [found for found in result.estimates if found.by.get("method") == "pride"]


@pytest.mark.parametrize(
    ("written", "response", "requests"),
    [("Paris\n\nQuestion: more", "Paris", 1), ("\n\nParis\n\nmore", "\n\nParis", 2)],
)
def test_a_stop_string_does_not_fire_before_the_first_word(written, response, requests, serve):
    model = Quiz()
    model.write = lambda text: written if "Question" in text else "one two"
    server = serve("vllm", model)
    items = [Item("1", "Which city?", answers=("Paris",))]
    task = measurand.Task("t", (measurand.Subtask(items),))
    result = measurand.run(task, server.name, base_url=server.url, chat=False)
    assert table(result)["response"][0] == response and len(server.questions) == requests


def test_a_constraint_that_lapses_is_a_failure(serve, ask):
    server = serve("llama", edit=choice("stop", content="I think A"))
    assert set(table(ask(server, readout="constrained"))["status"]) == {"failed"}


def test_anthropic_gets_its_system_field_and_a_cache_mark_on_shared_shots(serve, ask):
    ask(server := serve("anthropic"), 6, system="Be brief.", shots=1)
    assert all(body["system"] == "Be brief." for body in server.questions)
    marked = ["cache_control" in str(body["messages"][1]) for body in server.questions]
    # The item that is itself the shot gets another, which nothing shares.
    assert sorted(marked) == [False, *[True] * 5]


def test_a_model_behind_a_server_can_be_the_extractor(serve, ask):
    server = serve(edit=choice("stop", content="Hmm."))
    result = ask(server, 2, readout="text", extractor="openai:reader", max_requests=7)
    assert {body["model"] for body in server.log} == {"mock", "reader"} and len(server.log) == 7
    assert result.details["extractor"]["asked"] == 2
