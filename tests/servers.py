"""Mock model servers on loopback, each with the habits of a real one.

The habits of llama-server, Ollama and `transformers serve` were seen live. The others follow their
published schemas.
"""

import asyncio
import json
import math
import random
import re
import sys
import threading
from dataclasses import dataclass, field

from aiohttp import web

from measurand.backends.protocol import NextToken, Score
from measurand.core.records import Message
from tests.fakes import OPTION, Fair

STANDARD = {
    *("model", "messages", "prompt", "max_tokens", "max_completion_tokens", "temperature", "top_p"),
    *("seed", "stop", "frequency_penalty", "presence_penalty", "logprobs", "top_logprobs"),
    *("response_format", "reasoning_effort", "echo"),
}
ANTHROPIC = {"model", "messages", "system", "max_tokens", "stop_sequences", "output_config"}
COUNTING = "one two three four five"
FAULTS = ("429", "500", "drop", "stall", "broken")


@dataclass(frozen=True)
class Habits:
    """With `known`, any other field is refused. Otherwise it is ignored."""

    known: frozenset | None = None
    logprobs: bool = True
    plain: str | None = "raw"
    echo: bool = False
    chat_scores: bool = False
    prefill: str = "new turn"
    constraint: str = "response_format"
    thinking: str | None = None


HABITS = {
    "openai": Habits(frozenset(STANDARD), plain=None),
    "reasoning": Habits(
        frozenset(STANDARD - {"max_tokens", "temperature", "top_p", "stop", "logprobs"}),
        plain=None,
        thinking="always",
    ),
    "chat-only": Habits(logprobs=False, plain=None, constraint="none"),
    "vllm": Habits(echo=True, chat_scores=True, prefill="flag", constraint="structured_outputs"),
    "sglang": Habits(echo=True, prefill="flag", constraint="regex", thinking="switch"),
    "llama": Habits(prefill="echoed", constraint="grammar"),
    "ollama": Habits(plain="templated"),
    "transformers": Habits(
        frozenset({*STANDARD, "generation_config", "chat_template_kwargs"}),
        logprobs=False,
        constraint="none",
    ),
    "anthropic": Habits(frozenset({*ANTHROPIC, "temperature"}), False, None, prefill="always"),
    "anthropic-new": Habits(frozenset(ANTHROPIC), False, None, prefill="refused"),
}


class Quiz:
    """A fake model that answers `tests.fakes.questions`, and counts when asked anything else."""

    def __init__(self, fake=None):
        self.fake = fake or Fair()

    def tokens(self, text):
        return re.findall(r" ?\w+|\W", text)

    def top(self, text):
        labels = tuple(label for label, _ in OPTION.findall(text.split("Answer:")[-2:][0]))
        if not labels or "Answer:" not in text:
            return [(self.tokens(self.write(text))[0], -0.1), ("Well", -3.0)]
        lead = "" if text.endswith("\n") else " "
        found = self.fake.reply(NextToken(text, labels, (lead,))).logprobs
        return sorted(zip([lead + x for x in labels], found, strict=True), key=lambda x: -x[1])

    def write(self, text):
        if "Answer:" in text and OPTION.search(text):
            return self.top(text)[0][0]
        return " four five" if text.endswith("three") else COUNTING

    def score(self, text):
        scores = [self.fake.reply(Score("", token)).logprob for token in self.tokens(text)]
        return list(zip(self.tokens(text), [None, *scores[1:]], [False] * len(scores), strict=True))

    def render(self, turns, continued):
        text = "".join(f"<{turn.role}>\n{turn.content}\n" for turn in turns)
        return text[:-1] if continued else f"{text}<assistant>\n"


def error(status, message, code=None, **headers):
    body = {"error": {"message": message, "code": code}}
    return web.json_response(body, status=status, headers=headers)


def flaky(share, seed=0):
    """Faults on this share of all requests."""
    rng = random.Random(seed)
    return lambda body: rng.choice(FAULTS) if rng.random() < share else None


def is_question(body):
    return "Question" in json.dumps(body)


@dataclass
class Server:
    """`fault(body)` names a fault or gives a response. `edit(body, reply)` changes a reply."""

    kind: str = "openai"
    model: object = field(default_factory=Quiz)
    latency: float = 0
    key: str | None = None
    fault: object = None
    edit: object = None
    log: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    faults: list = field(default_factory=list)
    flying: int = 0
    most_flying: int = 0

    @property
    def name(self):
        return f"{'anthropic' if self.kind.startswith('anthropic') else 'openai'}:mock"

    @property
    def questions(self):
        return [body for body in self.log if is_question(body)]

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        app = web.Application()
        app.router.add_post("/v1/{path:.*}", self.handle)
        self.runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self.loop.run_until_complete(self.runner.setup())
        self.loop.run_until_complete(web.TCPSite(self.runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}/v1"
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    async def handle(self, request):
        body = await request.json()
        self.log.append(body)
        self.headers.append(request.headers)
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return error(401, f"Incorrect key: {request.headers.get('Authorization')}")
        if (fault := self.fault and self.fault(body)) is not None:
            self.faults.append(fault)
            return await self.fail(request, fault)
        self.flying += 1
        self.most_flying = max(self.most_flying, self.flying)
        try:
            response, _ = await asyncio.gather(
                self.respond(request.match_info["path"], body), asyncio.sleep(self.latency)
            )
            return response
        finally:
            self.flying -= 1

    async def fail(self, request, fault):
        match fault:
            case "429":
                return error(429, "Slow down.", **{"Retry-After": "0.02"})
            case "500":
                return error(500, "Something broke.")
            case "drop":
                request.transport.abort()
            case "stall":
                await asyncio.sleep(3600)
            case "broken":
                return web.Response(text='{"choices": [{"mess', content_type="application/json")
        return web.Response() if isinstance(fault, str) else fault

    async def respond(self, path, body):
        habits = HABITS[self.kind]
        if habits.known and (unknown := [name for name in body if name not in habits.known]):
            return error(400, f"Unsupported parameter: '{unknown[0]}'.")
        if path == "completions" and not habits.plain:
            return error(404, "This is a chat model.")
        turns = _turns(body)
        prefilled = bool(turns) and turns[-1].role == "assistant"
        if prefilled and habits.prefill == "refused":
            return error(400, "This model does not support a prefill.")
        continued = prefilled and (
            habits.prefill in ("always", "echoed")
            or (habits.prefill == "flag" and "continue_final_message" in body)
        )
        if path == "completions" and habits.plain == "templated":
            turns = [Message("user", body["prompt"])]
        prompt = self.model.render(turns, continued) if turns else body["prompt"]
        text, finish, stop = self.generate(prompt, body, habits)
        usage = len(self.model.tokens(prompt)), len(self.model.tokens(text))
        if continued and habits.prefill == "echoed":
            text = turns[-1].content + text
        if path == "messages":
            reply = _anthropic_reply(text, finish, stop, usage)
        else:
            reply = self.openai_reply(body, habits, prompt, text, finish, usage)
        if self.edit:
            self.edit(body, reply)
        return web.json_response(reply)

    def generate(self, prompt, body, habits):
        budget = body.get("max_tokens") or body["max_completion_tokens"]
        model = self.model
        tokens = model.tokens(model.write(prompt)) if budget > 1 else [model.top(prompt)[0][0]]
        text = "".join(tokens[:budget])
        if allowed := _allowed(body, habits.constraint):
            label = next((x for x in allowed if x.strip() == text.strip()), allowed[0])
            wrapped = habits.constraint == "response_format"
            return json.dumps({"answer": label}) if wrapped else label, "stop", None
        for stop in body.get("stop") or body.get("stop_sequences") or ():
            if stop in text:
                return text.partition(stop)[0], "stop", stop
        return text, "length" if len(tokens) >= budget else "stop", None

    def openai_reply(self, body, habits, prompt, text, finish, usage):
        choice = {"index": 0, "finish_reason": finish}
        choice |= {"vllm": {"stop_reason": None}, "sglang": {"matched_stop": 2}}.get(self.kind, {})
        reply = {
            "model": "mock-1",
            "system_fingerprint": "fp_1",
            "choices": [choice],
            "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]},
        }
        chat = "messages" in body
        choice |= {"message": {"role": "assistant", "content": text}} if chat else {"text": text}
        off = body.get("chat_template_kwargs", {}).get("enable_thinking") is False
        if habits.thinking == "always":
            reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 7}
        elif chat and habits.thinking and not off:
            choice["message"]["reasoning_content"] = "Perhaps D."
        if habits.logprobs and body.get("logprobs") and (chat or habits.plain == "raw"):
            top = self.model.top(prompt)[: body["top_logprobs"] if chat else body["logprobs"]]
            if chat or not habits.echo:
                listed = [{"token": token, "logprob": score} for token, score in top]
                choice["logprobs"] = {"content": [{**listed[0], "top_logprobs": listed}]}
            else:
                echoed = self.model.score(prompt) if body.get("echo") else []
                choice["logprobs"] = {
                    "tokens": [*(token for token, _, _ in echoed), top[0][0]],
                    "token_logprobs": [*(score for _, score, _ in echoed), top[0][1]],
                    "top_logprobs": [*(_rivals(*each) for each in echoed), dict(top)],
                }
        if habits.chat_scores and "prompt_logprobs" in body:
            reply["prompt_logprobs"] = [
                score and {"7": {"logprob": score, "rank": 2 - greedy, "decoded_token": token}}
                for token, score, greedy in self.model.score(prompt)
            ]
        return reply


def _rivals(token, score, greedy):
    return score and {token: score, **({} if greedy else {"another": math.nextafter(score, 0)})}


def _turns(body):
    system = [{"role": "system", "content": body["system"]}] if "system" in body else []
    turns = [(turn["role"], turn["content"]) for turn in [*system, *body.get("messages", ())]]
    return [Message(role, x if isinstance(x, str) else x[0]["text"]) for role, x in turns]


def _allowed(body, way):
    if schema := body.get("output_config", {}).get("format", {}).get("schema"):
        return schema["properties"]["answer"]["enum"]
    match way if way in body else None:
        case "structured_outputs":
            return body[way]["choice"]
        case "regex":
            return body[way][1:-1].replace("\\", "").split("|")
        case "grammar":
            return re.findall(r'"(.*?)"', body[way])
        case "response_format":
            return body[way]["json_schema"]["schema"]["properties"]["answer"]["enum"]
    return None


def _anthropic_reply(text, finish, stop, usage):
    return {
        "model": "mock-1",
        "content": [{"type": "text", "text": text}],
        "stop_reason": "stop_sequence" if stop else {"stop": "end_turn"}.get(finish, "max_tokens"),
        "stop_sequence": stop,
        "usage": {"input_tokens": usage[0], "output_tokens": usage[1]},
    }


if __name__ == "__main__":
    with Server(sys.argv[1], latency=float(sys.argv[2])) as server:
        print(server.url, flush=True)
        sys.stdin.read()
