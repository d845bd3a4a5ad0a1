"""Fake models with chosen flaws, and questions for them."""

import csv
import math
import random
import re
from pathlib import Path

from measurand.backends.protocol import (
    Backend,
    Distribution,
    Generate,
    Generated,
    NextToken,
    Scored,
)
from measurand.errors import BackendError


def questions(path="questions.csv", count=100, options=4):
    """Each right option starts with "right", and stands at each position in turn."""
    with Path(path).open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["question", *"ABCDEFGH"[:options], "answer"])
        for n in range(count):
            texts = [f"{'right' if i == n % options else 'wrong'}{n}x{i}" for i in range(options)]
            writer.writerow([f"Question {n}?", *texts, "ABCDEFGH"[n % options]])
    return path


class Fair(Backend):
    """Knows `knows` of the questions, and on the rest picks one wrong option in every order."""

    name = "fake"
    has_chat_template = True

    def __init__(self, knows=0.7):
        self.knows = knows
        self.fingerprint = f"{type(self).__name__} {knows}"
        self.asked = []

    def pick(self, question, options):
        if random.Random(question).random() < self.knows:
            return options.index(min(options))
        return options.index(max(options))

    def first_token(self, label, labels):
        rest = 0.05 / (len(labels) - 1)
        return Distribution(tuple(math.log(0.9 if x == label else rest) for x in labels), label)

    def write(self, label, labels):
        return Generated(label, "end")

    def reply(self, request):
        text = request.context
        if not isinstance(text, str):
            text = [turn.content for turn in text if turn.role == "user"][-1]
        if not isinstance(request, NextToken | Generate):
            return Scored(-1.0 if "right" in request.continuation else -2.0, 1, False)
        block = text.split("\n\n")[-1]
        labels, options = zip(*re.findall(r"^([A-Z])\. (.*)$", block, re.MULTILINE), strict=True)
        label = labels[self.pick(block.splitlines()[0], options)]
        return (self.write if isinstance(request, Generate) else self.first_token)(label, labels)

    def answer(self, requests):
        for index, request in enumerate(requests):
            reply = self.reply(request)
            self.asked.append(request)
            yield [(index, reply)]


class AlwaysA(Fair):
    def pick(self, question, options):
        return 0


class Noisy(Fair):
    """Favours no label, but guesses afresh in each order on a third of the prompts."""

    seed = 0

    def pick(self, question, options):
        rng = random.Random(f"{self.seed}{question}{options}")
        return (
            rng.randrange(len(options)) if rng.random() < 0.33 else super().pick(question, options)
        )


class OpensWithSure(Fair):
    """Its label probabilities are leftovers that have nothing to do with what it writes."""

    def first_token(self, label, labels):
        return Distribution(tuple(-6.0 - i for i in range(len(labels))), "Sure")

    def write(self, label, labels):
        return Generated(f"Sure! The answer is {label}.", "end")


class Writes(Fair):
    """Writes the given (text, finish reason) pairs in turn, with {} for its label."""

    def __init__(self, *responses):
        super().__init__(knows=1)
        self.responses, self.written = responses, 0

    def write(self, label, labels):
        text, finish = self.responses[self.written % len(self.responses)]
        self.written += 1
        return Generated(text.format(label), finish)


class Dies(Fair):
    """Raises `error` after `replies` replies. It shares its cache with `Fair`."""

    def __init__(self, replies, error=None):
        super().__init__()
        self.fingerprint = Fair().fingerprint
        self.replies, self.error = replies, error or BackendError("the device fell over")

    def reply(self, request):
        if len(self.asked) >= self.replies:
            raise self.error
        return super().reply(request)


class Says(Fair):
    """Writes `text(request)`."""

    def __init__(self, text, name="says"):
        super().__init__()
        self.text, self.name, self.fingerprint = text, name, f"{name} {random.random()}"

    def reply(self, request):
        return Generated(self.text(request), "end")
