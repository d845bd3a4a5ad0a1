"""Evaluate two versions of a chatbot that are Python functions, and compare them."""

import re

import measurand

ROWS = [{"question": f"What is {n} plus 12?", "answer": n + 12} for n in range(30)]


def old_bot(messages):
    """Reads only the last digit of the first number."""
    first, second = re.search(r"(\d) plus (\d+)", messages[-1]["content"]).groups()
    return f"The answer is {int(first) + int(second)}."


async def new_bot(messages):
    first, second = re.search(r"(\d+) plus (\d+)", messages[-1]["content"]).groups()
    text = f"The answer is {int(first) + int(second)}."
    return measurand.Reply(text, metadata={"terms": [first, second]})


old, new = measurand.run(ROWS, old_bot), measurand.run(ROWS, new_bot)
print(measurand.compare([new, old]).estimate("difference"))
print(new.observations().select("question", "response", "score", "metadata").head(3))
