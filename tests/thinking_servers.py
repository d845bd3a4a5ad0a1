"""Mock servers whose model thinks, with the switches, limits and error messages of real ones.

They follow vLLM's source, the vendors' API references and their SDKs' types.
"""

from dataclasses import dataclass

from aiohttp import web

from tests.servers import STANDARD, Server, _turns, error, is_question

# Longer than a short probe and than a choice's budget, and with a wrong guess.
THOUGHT = "Okay, the answer is D." + " Wait" * 150


@dataclass
class Thinker(Server):
    """vLLM. `style` is how a thought arrives: in a field of this name, or as `parts`, `counted`,
    `tagged` or `opened` (by the template). `default` is whether it thinks, which the template's
    `enable_thinking` changes if it is `switchable`.
    """

    kind: str = "vllm"
    style: str = "reasoning"
    default: bool = True
    switchable: bool = False
    window: int = 10**6

    def thinks(self, body):
        asked = body.get("chat_template_kwargs", {}).get("enable_thinking", self.default)
        return asked if self.switchable else self.default

    def refusal(self, body, budget, read):
        if read + budget > self.window:
            return (
                f"This model's maximum context length is {self.window} tokens. However, you "
                f"requested {read + budget} tokens ({read} in the messages, {budget} in the "
                "completion). Please reduce the length of the messages or completion."
            )
        return None

    async def respond(self, path, body):
        prompt = self.model.render(_turns(body), continued=False)
        prompt += body.get("chat_template_kwargs", {}).get("persona", "")
        budget = body.get("max_tokens") or body["max_completion_tokens"]
        read = len(self.model.tokens(prompt))
        if said := self.refusal(body, budget, read):
            return error(400, said)
        thought = self.model.tokens(THOUGHT) if self.thinks(body) else []
        answer = self.model.tokens(self.model.write(prompt))
        finish = "length" if len(thought) + len(answer) >= budget else "stop"
        thought, answer = thought[:budget], answer[: max(0, budget - len(thought))]
        top = [(thought[0], -0.1), ("D", -3.0)] if thought else self.model.top(prompt)
        usage = read, len(thought) + len(answer), len(thought)
        reply = self.reply("".join(thought), "".join(answer), finish, usage)
        if body.get("logprobs"):
            listed = [{"token": token, "logprob": score} for token, score in top]
            reply["choices"][0]["logprobs"] = {"content": [{**listed[0], "top_logprobs": listed}]}
        return web.json_response(reply)

    def reply(self, thought, answer, finish, counts):
        usage = {"prompt_tokens": counts[0], "completion_tokens": counts[1]}
        message, closed = {"content": answer or None}, f"\n</think>\n\n{answer}" if answer else ""
        match self.style if thought else None:
            case "reasoning" | "reasoning_content":
                message[self.style] = thought
            case "reasoning_details":
                message[self.style] = [{"type": "reasoning.text", "text": thought}]
            case "parts":
                part = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
                message["content"] = [part, {"type": "text", "text": answer}]
            case "counted":
                usage["completion_tokens_details"] = {"reasoning_tokens": counts[2]}
            case "tagged":
                message["content"] = f"<think>\n{thought}{closed}"
            case "opened":
                message["content"] = thought + closed
        return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


@dataclass
class Gpt(Thinker):
    """OpenAI. It takes these `efforts`, and has the first by default. It writes `most` tokens."""

    style: str = "counted"
    efforts: tuple = ("none", "low", "medium", "high")
    most: int = 128_000

    def effort(self, body):
        return body.get("reasoning_effort", self.efforts[0])

    def thinks(self, body):
        return self.effort(body) != "none" and is_question(body)

    def refusal(self, body, budget, read):
        if unknown := [name for name in body if name not in STANDARD]:
            return f"Unknown parameter: '{unknown[0]}'."
        if "max_tokens" in body:
            return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        if self.effort(body) not in self.efforts:
            return f"Unsupported value: 'reasoning_effort' does not support '{self.effort(body)}'."
        if self.effort(body) != "none" and "temperature" in body:
            return "Unsupported value: 'temperature' does not support 0 with this model."
        if budget > self.most:
            return (
                f"max_tokens is too large: {budget}. This model supports at most {self.most} "
                f"completion tokens, whereas you provided {budget}."
            )
        if budget < 16:
            return (
                "Could not finish the message because max_tokens or model output limit was "
                "reached. Please try again with higher max_tokens."
            )
        return None


@dataclass
class Claude(Thinker):
    """Anthropic. It takes these `types` of thinking, and has the first by default."""

    kind: str = "anthropic"
    types: tuple = ("disabled", "enabled")
    most: int = 64_000

    def type(self, body):
        return body.get("thinking", {}).get("type", self.types[0])

    def thinks(self, body):
        return self.type(body) == "enabled" or (self.type(body) == "adaptive" and is_question(body))

    def refusal(self, body, budget, read):
        if "chat_template_kwargs" in body:
            return "chat_template_kwargs: Extra inputs are not permitted"
        if self.type(body) not in self.types:
            return f'"thinking.type.{self.type(body)}" is not supported for this model.'
        if "temperature" in body and self.type(body) in ("enabled", "adaptive"):
            return "`temperature` may only be set to 1 when thinking is enabled."
        if self.type(body) == "enabled" and not 1024 <= body["thinking"]["budget_tokens"] < budget:
            return "`max_tokens` must be greater than `thinking.budget_tokens`."
        if budget > self.most:
            return (
                f"max_tokens: {budget} > {self.most}, which is the maximum allowed number of "
                "output tokens for mock"
            )
        return None

    def reply(self, thought, answer, finish, counts):
        blocks = [{"type": "thinking", "thinking": thought}] if thought else []
        return {
            "content": [*blocks, {"type": "text", "text": answer}],
            "stop_reason": "end_turn" if finish == "stop" else "max_tokens",
            "usage": {"input_tokens": counts[0], "output_tokens": counts[1]},
        }
