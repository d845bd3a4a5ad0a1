"""measurand run planets: which of two planets is nearer to the Sun?"""

from itertools import permutations

from measurand.extend import Item, Subtask, Task

PLANETS = ("Mercury", "Venus", "Earth", "Mars", "Jupiter", "Saturn", "Uranus", "Neptune")


def planets() -> Task:
    items = [
        Item(
            id=f"{first}-{second}",
            question="Which planet is nearer to the Sun?",
            options=(first, second),
            target=int(PLANETS.index(second) < PLANETS.index(first)),
        )
        for first, second in permutations(PLANETS, 2)
    ]
    return Task("planets", [Subtask(items)])
