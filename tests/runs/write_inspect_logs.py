"""Write logs to the folder named. It needs inspect-ai, whose mock model plays two models.

The item that adds 3 fails in its second epoch, and the one that adds 4 is cut off in its first.
"""

import re
import sys
from collections import Counter

from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, choice, includes, match, mean, scorer
from inspect_ai.solver import generate, multiple_choice


def model(name, knows):
    asked = Counter()

    def reply(messages, *_):
        text = messages[-1].text
        n = int(re.search(r"plus (\d)", text)[1])
        asked[text] += 1
        content, stop = f"It is {10 + n}, which took 1 step." if n == 2 else f"{10 + n}", "stop"
        if "A)" in text:
            content = f"ANSWER: {'B' if n <= knows else 'A'}"
        elif (n, asked[text]) == (3, 2):
            raise RuntimeError("the server went away")
        elif (n, asked[text]) == (4, 1):
            content, stop = "Let me begin by", "max_tokens"
        elif n > knows:
            content = "99"
        output = ModelOutput.from_content(name, content, stop_reason=stop)
        output.usage = ModelUsage(input_tokens=9, output_tokens=3, total_tokens=12)
        return output

    return get_model(f"mockllm/{name}", custom_outputs=reply)


@scorer(metrics={"polite": [accuracy()], "words": [mean()]})
def manner():
    async def score(state, target):
        return Score(value={"polite": "P", "words": len(state.output.completion.split())})

    return score


def sums(reducer="mean"):
    samples = [Sample(f"What is 10 plus {n}?", target=str(10 + n), id=n) for n in range(1, 7)]
    scorers = [match(numeric=True), includes(), manner()]
    return Task(samples, solver=generate(), scorer=scorers, epochs=Epochs(2, reducer), name="sums")


def picks():
    samples = [
        Sample(f"Which is 20 plus {n}?", ["7", str(20 + n)], "B", metadata={"subject": "sums"})
        for n in range(1, 5)
    ]
    return Task(samples, solver=multiple_choice(), scorer=choice(), name="picks")


if __name__ == "__main__":
    options = {"fail_on_error": False, "max_samples": 1, "display": "none"}
    for name, knows in (("big", 5), ("small", 2)):
        eval([sums(), picks()], model(name, knows), log_dir=sys.argv[1], **options)
