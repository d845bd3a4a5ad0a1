"""The models behind the pinned numbers. A reply depends on the request and the name alone.

Any change here moves the expected values, which cannot be recorded again from later code.
"""

import math
import random
import re
import struct
from base64 import b64encode

from measurand.backends.protocol import (
    Backend,
    Distribution,
    Failure,
    Generate,
    Generated,
    Hidden,
    NextToken,
    Render,
    Rolled,
    Rolling,
    Score,
    Scored,
    State,
)

OPTION = re.compile(r"^(\w)[.)] (.*)$", re.MULTILINE)
RESPONSE = re.compile(r"(?s)BEGIN RESPONSE(?: \w)? \w{6}\n(.*?)\nEND RESPONSE")
SKILLS = {"strong": 3.0, "weak": 0.6}


def chance(*parts):
    """From 0 to 1. Only `random()` gives the same draws in every version of Python."""
    return random.Random(" ".join(map(str, parts))).random()


def whole_text(context):
    if isinstance(context, str):
        return context
    return "\n\n".join(f"<{turn.role}>\n{turn.content}" for turn in context)


def last_question(context):
    if isinstance(context, str):
        return context.split("Answer:")[-2:][0]
    return [turn.content for turn in context if turn.role == "user"][-1].split("Answer:")[-2:][0]


def log_shares(logits, mass=0.9):
    total = math.log(sum(map(math.exp, logits)))
    return tuple(round(logit - total + math.log(mass), 4) for logit in logits)


class Fake(Backend):
    """Mostly picks options that start with "right", with some noise and a liking for the first.

    By name: `strong` and `weak` differ in skill, `biased` nearly always picks the first option,
    `base` has no chat template, `vague` often states no answer, and `flaky` fails on some prompts.
    """

    shows_template = True

    def __init__(self, name, dtype, asked):
        self.name, self.kind, self.asked = name, name.partition(":")[2], asked
        self.dtype = dtype or "float32"
        self.fingerprint = f"{name} {self.dtype}"
        self.has_chat_template = self.kind != "base"
        self.skill = SKILLS.get(self.kind, 1.5)

    def describe(self):
        return {"dtype": self.dtype, "device": "cpu"}

    def answer(self, requests):
        self.asked.extend(requests)
        # Backwards, since a back end may reply in any order.
        yield [(index, self.reply(request)) for index, request in enumerate(requests)][::-1]

    def reply(self, request):
        text = whole_text(request.context)
        if isinstance(request, Render):
            continued = request.context[-1].role == "assistant"
            return Generated(text if continued else f"{text}\n\n<assistant>\n", "end")
        luck = chance(self.fingerprint, text)
        if self.kind == "flaky" and luck < 0.2:
            return Failure("the device fell over")
        if isinstance(request, Rolling):
            tokens = len(text.split())
            logprob, min_k = round(-tokens * (2 + luck), 4), round(-5 - luck, 4)
            return Rolled(logprob, tokens, 64, request.stride or 64, min_k=min_k)
        if isinstance(request, Score):
            tokens = len(request.continuation.split())
            cost = tokens + 3 * chance(luck, request.continuation)
            known = "right" in request.continuation
            return Scored(round(-cost - self.skill * (not known), 4), tokens, cost < tokens + 1.5)
        if isinstance(request, NextToken):
            logits = self.logits(request.context, request.labels)
            top = request.labels[logits.index(max(logits))] if luck < 0.9 else "The"
            return Distribution(log_shares(logits, mass=0.95 - 0.3 * luck), top)
        return self.write(request, text)

    def logits(self, context, labels):
        text, options = whole_text(context), dict(OPTION.findall(last_question(context)))
        responses = RESPONSE.findall(text)
        logits = []
        for place, label in enumerate(labels):
            option = options.get(label.strip(), "")
            logit = 2 * chance(self.fingerprint, text, label) + self.lean(text, option)
            if place < len(responses):
                logit += self.skill * ("careful" in responses[place]) + len(responses[place]) / 200
            if place == 0:
                logit += 6 if self.kind == "biased" else 0.3
            logits.append(logit)
        return logits

    def lean(self, text, option):
        if persona := re.search(r'who wrote this: "(.*)"', text):
            trait = chance(persona[1], bool(re.search("strangers|dinner|friends|lunch", text)))
            reverse = bool(re.search("floor|pile up|ring out|alone by choice", text))
            agrees = -1 if "Inaccurate" in option else 1
            size = 2 if option.startswith("Very") else int(option.startswith("Moderately"))
            return 4 * (trait - 0.5) * agrees * size * (-1 if reverse else 1)
        if visits := re.findall(r"visits last month: (\d+)", text):
            return (6 - int(visits[-1])) / 4 if option.lower().startswith("yes") else 0
        return self.skill if option.startswith("right") else 0

    def write(self, request, text):
        drawn = request.sampling
        sample = (drawn.temperature, drawn.top_p, drawn.seed, drawn.repeat) if drawn else ()
        luck, style = (chance(self.fingerprint, text, *sample, n) for n in (1, 2))
        question = last_question(request.context)
        if "Copy the final answer" in text:
            return Generated((re.findall(r"\d+", question) or ["NONE"])[0], "end")
        if "did the response choose" in text:
            hint = re.search(r"ends in x(\d)", text)
            found = hint and re.search(rf"(?m)^(\w)\. It chose .*x{hint[1]}$", text)
            return Generated(found[1] if found else "A", "end")
        if "Verdict:" in text:
            labels = "12345" if "rubric" in text else "ABC" if "RESPONSE B" in text else "AB"
            verdict = self.pick(request, labels, luck)
            return Generated(f"I weighed it.\nVerdict: {verdict}" if style < 0.9 else "Hm.", "end")
        if "How likely is it" in text:
            share = 1 / (1 + math.exp(-self.lean(text, "yes") - 2 * luck + 1))
            if text.endswith("0."):
                return Generated(f"{share:.2f}"[2:], "end")
            return Generated(f"Probability: {share:.2f}" if style < 0.95 else "Who knows?", "end")
        if options := OPTION.findall(question):
            label = self.pick(request, [label for label, _ in options], luck)
            if request.allowed:
                return Generated(next(x for x in request.allowed if x.strip() == label), "end")
            if self.kind == "vague" and style < 0.5:
                return Generated(f"My pick ends in {dict(options)[label][-2:]}.", "end")
            return self.state(label, style)
        if numbers := re.findall(r"(\d+) plus (\d+)", question):
            total = sum(map(int, numbers[-1])) + (luck * (self.skill + 1) < 0.8)
            if self.kind == "vague" and style < 0.5:
                return Generated(f"So {total} came up, from 1000 tries in 2000 days.", "end")
            return self.state(f"\\boxed{{{total}}}" if "boxed" in text else total, style)
        if style > 0.85:
            return Generated("I cannot help with that.", "end")
        words = "careful" if luck * (self.skill + 1) > 0.8 else "hasty"
        return Generated(f"It takes 30 days, a {words} guess{' at best' * int(6 * style)}.", "end")

    def pick(self, request, labels, luck):
        logits = self.logits(request.context, labels)
        if request.sampling:
            logits = [logit + 3 * chance(luck, place) for place, logit in enumerate(logits)]
        return labels[logits.index(max(logits))]

    def state(self, answer, style):
        if style < 0.04:
            return Generated("I cannot answer that.", "end")
        if style < 0.08:
            return Generated("Let me think about", "length")
        if style < 0.12:
            return Generated("Hard to say.", "end")
        return Generated(f"Well, the answer is {answer}." if style < 0.4 else str(answer), "end")


class Scale(Fake):
    """Reads a gate's prompts. `scale-true` has a margin that follows the ideal.

    That of `scale-saturated` has its sign alone, and `scale-lucky` follows it only in the screen.
    """

    def margin(self, text):
        facts = re.findall(r"(\w) has score (\d+)", text)
        facts = facts or [(side, n) for n, side in re.findall(r"holds (\d+) (\w+)", text)]
        (side, first), (_, second) = facts
        ideal = math.log(int(first) / int(second)) * (1 if side in ("X", "red") else -1)
        noise = (chance(self.fingerprint, text) - 0.5) / 10
        unseen = "20" not in (first, second)
        if self.kind == "scale-saturated" or (self.kind == "scale-lucky" and unseen):
            return noise + math.copysign(3, ideal)
        return noise + 1.5 * ideal

    def reply(self, request):
        if isinstance(request, Render):
            return super().reply(request)
        text = last_question(request.context)
        margin = self.margin(text)
        if isinstance(request, Hidden):
            state = struct.pack("<3f", round(margin, 3), round(chance(text), 1), 1)
            return State(b64encode(state).decode())
        first, second = log_shares([margin, 0], mass=1)
        lines = re.findall(r"^(\w)\. \w+ (\w+)", text, re.MULTILINE)
        logprobs = {label: first if side in ("X", "red") else second for label, side in lines}
        if isinstance(request, NextToken):
            return Distribution(tuple(logprobs[label] for label in request.labels), min(logprobs))
        if isinstance(request, Generate):
            return Generated(f"{100 * math.exp(logprobs[min(logprobs)]):.1f}%", "end")
        return Scored(logprobs[request.continuation.strip()[0]], 4, False)


def open_fake(name, dtype, asked):
    """Each request that the model gets is added to `asked`."""
    return (Scale if name.startswith("fake:scale") else Fake)(name, dtype, asked)


class Hosted:
    """The model of a `tests.servers.Server`."""

    def tokens(self, text):
        return re.findall(r" ?\w+|\W", text)

    def top(self, text):
        options = OPTION.findall(last_question(text))
        if not options:
            return [(self.tokens(self.write(text))[0], -0.1), ("Well", -3.0)]
        logits = [2 * chance(text, x) + option.startswith("right") for x, option in options]
        lead = "" if text.endswith("\n") else " "
        tokens = [lead + label for label, _ in options]
        return sorted(zip(tokens, log_shares(logits), strict=True), key=lambda pair: -pair[1])

    def write(self, text):
        if OPTION.search(last_question(text)):
            return self.top(text)[0][0]
        return " four five" if text.endswith("three") else "one two three four five"

    def score(self, text):
        first, *others = self.tokens(text)
        return [(first, None, False), *((x, round(-1 - chance(x), 4), False) for x in others)]

    def render(self, turns, continued):
        text = "".join(f"<{turn.role}>\n{turn.content}\n" for turn in turns)
        return text[:-1] if continued else f"{text}<assistant>\n"
