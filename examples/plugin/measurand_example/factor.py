"""audit --factors shouting: does the score hold when the questions are in capitals?"""

from dataclasses import replace

from measurand.extend import Factor, Item


def shouted(item: Item, seed: int) -> Item:
    return replace(item, question=item.question.upper())


SHOUTING = Factor(
    "shouting",
    lambda baseline: [("capitals", {"edit": shouted})],
    code="shouting-sensitivity",
    advice="The score may not hold for users who write in capitals.",
    stress=True,
)
