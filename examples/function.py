"""Evaluate two versions of a chatbot that are Python functions, and compare them."""

import re

import measurand

SUMS = [
    measurand.Item(str(n), f"What is {n} plus 12?", answers=(str(n + 12),), kind="number")
    for n in range(30)
]
TASK = measurand.Task("sums", [measurand.Subtask(SUMS)])


def old_bot(messages):
    """Reads only the last digit of the first number."""
    first, second = re.search(r"(\d) plus (\d+)", messages[-1]["content"]).groups()
    return f"The answer is {int(first) + int(second)}."


async def new_bot(messages):
    first, second = re.search(r"(\d+) plus (\d+)", messages[-1]["content"]).groups()
    text = f"The answer is {int(first) + int(second)}."
    return measurand.Reply(text, metadata={"terms": [first, second]})


old, new = measurand.run(TASK, old_bot), measurand.run(TASK, new_bot)
print(measurand.compare([new.run, old.run]).estimate("difference"))
