"""OpenAI's Responses route, on a mock whose requests and replies have the SDK's own types."""

import json
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
from aiohttp import web
from openai.types.responses import EasyInputMessageParam, Response, ResponseTextConfigParam
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from openai.types.shared_params import Reasoning
from pydantic import TypeAdapter

import measurand
from measurand import UsageError
from measurand.core.records import Message
from tests.fakes import levels, questions, untimed
from tests.servers import Server, error, is_question

NAME = "openai-responses:mock"
ONLY_HERE = "This model is only supported in v1/responses and not in v1/chat/completions."
NOT_CHAT = "This is not a chat model and thus not supported in the v1/chat/completions endpoint."
ON_AZURE = "The chatCompletion operation does not work with the specified model, mock."
UNVERIFIED = "Your organization must be verified to generate reasoning summaries."
SUMMARY, THOUGHT_TOKENS = "The answer is D, perhaps.", 200
TYPES = {
    "input": TypeAdapter(list[EasyInputMessageParam]),
    "reasoning": TypeAdapter(Reasoning),
    "text": TypeAdapter(ResponseTextConfigParam),
}


def message(*parts, **fields):
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    return item | {"content": list(parts)} | fields


def text_part(text, **fields):
    return {"type": "output_text", "text": text, "annotations": [], **fields}


def incomplete(reason):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}}


@dataclass
class Responses(Server):
    """`efforts` are those that the model takes, its default first. `change` edits an answer."""

    efforts: tuple = ()
    verified: bool = True
    elsewhere: tuple = (404, ONLY_HERE)
    route: str = "responses"
    change: dict = field(default_factory=dict)
    paths: list = field(default_factory=list)

    async def respond(self, path, body):
        self.paths.append(path)
        if path != self.route:
            return error(*self.elsewhere)
        for name in body.keys() & TYPES.keys():
            assert TYPES[name].validate_python(body[name]) == body[name]
        effort = body.get("reasoning", {}).get("effort") or next(iter(self.efforts), "none")
        if complaint := self.complaint(body, effort):
            return error(400, complaint)
        if not self.verified and body.get("reasoning", {}).get("summary"):
            said = {"message": UNVERIFIED, "param": "reasoning.summary"}
            return web.json_response({"error": said}, status=400)
        reply = self.reply(body, thinks=effort != "none")
        reply |= self.change if is_question(body) else {}
        return web.json_response(text=Response.model_validate(reply).model_dump_json())

    def complaint(self, body, effort):
        if unknown := body.keys() - ResponseCreateParamsBase.__annotations__.keys():
            return f"Unknown parameter: '{min(unknown)}'."
        if body["max_output_tokens"] < 16:
            return "Invalid 'max_output_tokens': integer below minimum value. Expected >= 16."
        if "reasoning" in body and not self.efforts:
            return "Unsupported parameter: 'reasoning.effort' is not supported with this model."
        if self.efforts and effort not in self.efforts:
            return f"Unsupported value for 'reasoning.effort': '{effort}'."
        if effort != "none" and (refused := body.keys() & {"temperature", "top_p", "top_logprobs"}):
            return f"Unsupported parameter: '{min(refused)}' is not supported with this model."
        return None

    def reply(self, body, thinks):
        prompt = self.model.render([Message(x["role"], x["content"]) for x in body["input"]], False)
        budget, output = body["max_output_tokens"], []
        thought = min(THOUGHT_TOKENS, budget) if thinks else 0
        if thinks:
            shown = [SUMMARY] if body.get("reasoning", {}).get("summary") else []
            summary = [{"type": "summary_text", "text": text} for text in shown]
            output.append({"type": "reasoning", "id": "r", "summary": summary})
        text = self.model.write(prompt)
        if "text" in body:
            labels = body["text"]["format"]["schema"]["properties"]["answer"]["enum"]
            text = f'{{"answer": "{text.strip() if text.strip() in labels else labels[0]}"}}'
        tokens = self.model.tokens(text)
        if written := tokens[: budget - thought]:
            logprobs = []
            if "message.output_text.logprobs" in body.get("include", ()):
                top = [{"token": x, "logprob": y, "bytes": []} for x, y in self.model.top(prompt)]
                logprobs = [{**top[0], "top_logprobs": top[: body["top_logprobs"]]}]
            output.append(message(text_part("".join(written), logprobs=logprobs)))
        read = len(self.model.tokens(prompt))
        return {
            "id": "r",
            "object": "response",
            "created_at": 0,
            "model": "mock-1",
            "parallel_tool_calls": False,
            "tool_choice": "auto",
            "tools": [],
            "output": output,
            **({"status": "completed"} if written == tokens else incomplete("max_output_tokens")),
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": 3, "cache_write_tokens": 0},
                "output_tokens": thought + len(written),
                "output_tokens_details": {"reasoning_tokens": thought},
                "total_tokens": read + thought + len(written),
            },
        }


@pytest.fixture
def responses():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Responses(**options))


def run(server, name=NAME, **options):
    return measurand.run(questions(count=4), name, **{"base_url": server.url} | options)


def test_every_readout_gives_what_the_chat_route_gives(responses, serve):
    options = {"readout": "first-token,text,constrained", "system": "Be brief.", "shots": 1}
    ours, chat = run(server := responses(), **options), run(serve(), "openai:mock", **options)
    columns = "readout", "status", "score", "response", "logprobs", "prompt_tokens"
    assert ours.observations().select(columns).equals(chat.observations().select(columns))
    assert set(ours.observations()["status"]) == {"answered"}
    assert set(server.paths) == {"responses"} and all(x["store"] is False for x in server.log)
    roles = [turn["role"] for turn in server.questions[0]["input"]]
    assert roles == ["system", "user", "assistant", "user"]


def test_a_first_token_alone_asks_for_the_least_budget_that_is_taken(responses):
    rows = run(server := responses(), readout="first-token").observations()
    assert set(rows["status"]) == {"answered"}
    assert {body["max_output_tokens"] for body in server.questions} == {16}


@pytest.mark.parametrize("elsewhere", [(404, ONLY_HERE), (404, NOT_CHAT), (400, ON_AZURE)])
def test_the_route_is_found_when_the_chat_route_says_so_and_is_remembered(elsewhere, responses):
    server = responses(elsewhere=elsewhere)
    first = run(server, "openai:mock")
    assert set(first.observations()["status"]) == {"answered"}
    assert json.loads((first.run / "manifest.json").read_text())["model"]["route"] == "responses"
    sent = len(server.log)
    assert run(server, "openai:mock").estimates == untimed(first) and len(server.log) == sent


def test_another_refusal_does_not_lead_there(responses):
    server = responses(elsewhere=(404, "The model does not exist."))
    with pytest.raises(UsageError, match="does not exist"):
        run(server, "openai:mock")
    assert "responses" not in server.paths


def test_where_both_routes_refuse_both_are_quoted(responses):
    with pytest.raises(UsageError, match=r"only supported.*Responses route said"):
        run(responses(route="nowhere"), "openai:mock")


def test_azure_has_the_route_beside_its_deployments(responses):
    server = responses(route="openai/responses", elsewhere=(400, ON_AZURE))
    url = f"{server.url}/openai/deployments/mine?api-version=preview"
    assert not levels(
        run(server, "openai:mock", base_url=url, http_header="api-key=k"), "incomplete"
    )
    assert {body["model"] for body in server.questions} == {"mine"}
    assert all(headers["api-key"] == "k" for headers in server.headers)


def test_an_extractor_on_the_other_route_shares_the_server(responses):
    server = responses(change={"output": [message(text_part("Hard to say."))]})
    run(server, extractor="openai:reader", readout="text")
    assert "reader" in {body["model"] for body in server.log}


@pytest.mark.parametrize(
    ("efforts", "thinking", "sent", "thinks"),
    [
        (("medium", "none"), None, "none", False),
        (("high",), None, None, True),
        (("none", "medium"), "on", "medium", True),
        (("medium", "low"), "low", "low", True),
    ],
)
def test_thinking_sets_the_effort_and_the_summary_is_the_thought(
    efforts, thinking, sent, thinks, responses
):
    result = run(server := responses(efforts=efforts), thinking=thinking, readout="text")
    rows = result.observations()
    assert {body["reasoning"].get("effort") for body in server.questions} == {sent}
    assert set(rows["reasoning"]) == {SUMMARY if thinks else None}
    assert set(rows["reasoning_tokens"]) == {THOUGHT_TOKENS if thinks else 0}
    assert rows["score"].equals(run(responses(), readout="text").observations()["score"])
    assert set(rows["cached_tokens"]) == {3} and not levels(result, "thinking-switch")


def test_an_account_that_may_not_have_summaries_goes_without(responses):
    server = responses(efforts=("medium", "high"), verified=False)
    rows = run(server, thinking="high", readout="text").observations()
    assert set(rows["status"]) == {"answered"} and set(rows["reasoning"]) == {None}
    assert all(body["reasoning"] == {"effort": "high"} for body in server.questions)


def test_a_guess_in_a_summary_that_was_cut_off_is_no_answer(responses):
    rows = run(responses(efforts=("high",)), max_tokens=100, readout="text").observations()
    assert set(rows["status"]) == {"cut_off"} and set(rows["reasoning"]) == {SUMMARY}


def test_a_reply_that_fills_its_budget_is_cut_off_whatever_its_status(responses):
    server = responses(
        efforts=("high",), change={"status": "completed", "incomplete_details": None}
    )
    assert set(run(server, max_tokens=100, readout="text").observations()["status"]) == {"cut_off"}


GUESS = [message(text_part("The answer is A."))]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"output": [message({"type": "refusal", "refusal": "Not A."})]}, "refused"),
        ({"output": [], **incomplete("content_filter")}, "refused"),
        ({"output": [message(text_part("Let me"))], **incomplete("max_output_tokens")}, "cut_off"),
        ({"output": [message(text_part("The answer is A."), phase="commentary")]}, "unreadable"),
        ({"output": GUESS, **incomplete("reasoning_deadline_exceeded")}, "failed"),
        ({"output": GUESS, "error": {"code": "server_error", "message": "Oops."}}, "failed"),
        *(({"output": GUESS, "status": x}, "failed") for x in ("failed", "cancelled", "queued")),
    ],
)
def test_only_a_finished_answer_is_scored_and_a_failure_is_not_cached(change, status, responses):
    server = responses(change=change)
    assert set(run(server, readout="text", retries=0).observations()["status"]) == {status}
    server.change = {}
    again = run(server, readout="text").observations()
    assert set(again["status"]) == {"answered" if status == "failed" else status}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chat": False}, "plain text"),
        ({"readout": "likelihood"}, "log probabilities of a prompt"),
        ({"max_tokens": 4, "readout": "text"}, "under 16 tokens"),
        ({"extra_body": {"max_output_tokens": 99}}, "sets max_output_tokens itself"),
    ],
)
def test_what_the_route_cannot_do_is_refused_before_any_question(options, message, responses):
    server = responses()
    with pytest.raises(UsageError, match=message):
        run(server, **options)
    assert not server.questions
