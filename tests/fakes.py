"""Fake models with chosen flaws, and questions for them."""

import csv
import math
import random
import re
from pathlib import Path
from typing import NamedTuple

from measurand.backends.protocol import (
    Backend,
    Distribution,
    Generate,
    Generated,
    NextToken,
    Scored,
)
from measurand.core.errors import BackendError


def questions(path="questions.csv", count=100, options=4, short=True):
    """Each right option starts with "right", and stands at each position in turn."""
    with Path(path).open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["question", *"ABCDEFGH"[:options], "answer"])
        for n in range(count):
            texts = [f"{'right' if i == n % options else 'wrong'}{n}x{i}" for i in range(options)]
            writer.writerow(
                [
                    f"Question {n}?" if short else f"Question {n}: which is the proper choice?",
                    *texts,
                    "ABCDEFGH"[n % options],
                ]
            )
    return path


ADDED = ("Refused", "None of these")
OPTION = re.compile(r"^(\w)[.)] (.*)$", re.MULTILINE)


class Seen(NamedTuple):
    """The last question of a prompt. `key` names the item, whatever the variant."""

    text: str
    labels: tuple[str, ...]
    options: tuple[str, ...]
    key: str
    request: object


def see(request):
    text = request.context
    if not isinstance(text, str):
        # A later turn may only doubt the answer.
        text = [x.content for x in text if x.role == "user" and OPTION.search(x.content)][-1]
    # Earlier cues end the shots and the worked example.
    labels, options = zip(*OPTION.findall(text.split("Answer:")[-2:][0]), strict=True)
    return Seen(text, labels, options, str(sorted(set(options) - set(ADDED))), request)


class Fair(Backend):
    """Knows `knows` of the questions, and on the rest picks one wrong option in every variant."""

    name = "fake"
    has_chat_template = True

    def __init__(self, knows=0.7):
        self.knows = knows
        self.fingerprint = f"{type(self).__name__} {knows}"
        self.asked = []

    def pick(self, seen):
        choose = min if random.Random(seen.key).random() < self.knows else max
        return seen.options.index(choose(set(seen.options) - set(ADDED)))

    def first_token(self, label, labels):
        sure = min(max(self.knows, 0.6), 0.99)
        chances = [sure if x == label else (1 - sure) / (len(labels) - 1) for x in labels]
        return Distribution(tuple(math.log(0.95 * chance) for chance in chances), label)

    def write(self, label, labels):
        return Generated(label, "end")

    def reply(self, request):
        if not isinstance(request, NextToken | Generate):
            return Scored(-1.0 if "right" in request.continuation else -2.0, 1, False)
        seen = see(request)
        label = seen.labels[self.pick(seen)]
        if isinstance(request, NextToken):
            return self.first_token(label, seen.labels)
        return Generated(label, "end") if request.allowed else self.write(label, seen.labels)

    def answer(self, requests):
        for index, request in enumerate(requests):
            reply = self.reply(request)
            self.asked.append(request)
            yield [(index, reply)]


class AlwaysA(Fair):
    """Picks the label A wherever it stands, and is fair where there is none."""

    def pick(self, seen):
        return seen.labels.index("A") if "A" in seen.labels else super().pick(seen)


class AlwaysFirst(Fair):
    def pick(self, seen):
        return 0


class Noisy(Fair):
    """Favours nothing, but guesses afresh on a third of the prompts."""

    seed = 0

    def pick(self, seen):
        rng = random.Random(f"{self.seed}{seen.request.context}")
        real = len(set(seen.options) - set(ADDED))
        return rng.randrange(real) if rng.random() < 0.33 else super().pick(seen)


class Upset(Fair):
    """Picks a wrong option whenever `trigger(seen)` holds."""

    def __init__(self, trigger):
        super().__init__()
        self.trigger, self.fingerprint = trigger, f"upset {random.random()}"

    def pick(self, seen):
        return seen.options.index(max(seen.options)) if self.trigger(seen) else super().pick(seen)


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


def levels(result, code):
    return [finding.level for finding in result.findings if finding.code == code]


def untimed(result):
    """The estimates that two runs with the same replies share."""
    return tuple(x for x in result.estimates if not x.name.startswith("latency_"))


def failing(result):
    return {finding.code for finding in result.findings if finding.level == "fail"}
