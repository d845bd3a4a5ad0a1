"""Guess a sequence's next tokens from where its last ones stood before. Knows nothing of models.

A step of decoding is bound by reading the weights, so checking a few guesses costs little more. A
guess is kept only if it is the token that would have been chosen, so no reply changes.
"""

from collections.abc import Sequence

# Of the earlier places with the same last two tokens, so many of the latest are compared.
MOST_PLACES, LONGEST_MATCH = 8, 16


class Echo:
    """A sequence with an index of its pairs of tokens."""

    def __init__(self) -> None:
        self._tokens: list[int] = []
        self._places: dict[tuple[int, int], list[int]] = {}

    def __len__(self) -> int:
        return len(self._tokens)

    def add(self, tokens: Sequence[int]) -> None:
        own = self._tokens
        for token in tokens:
            if len(own) > 1:
                self._places.setdefault((own[-2], own[-1]), []).append(len(own))
            own.append(token)

    def guess(self, most: int, doubt: int) -> list[int]:
        """One token for each that matches beyond the first `doubt`: longer matches go on longer."""
        own = self._tokens
        places = self._places.get((own[-2], own[-1]), ()) if len(own) > 1 else ()
        matched, place = max(((self._match(x), x) for x in places[-MOST_PLACES:]), default=(0, 0))
        # A loop may be shorter than the guess.
        return [own[place + n % (len(own) - place)] for n in range(min(most, matched - doubt))]

    def _match(self, place: int) -> int:
        own, length = self._tokens, 2
        while length < min(place, LONGEST_MATCH) and own[place - length - 1] == own[-length - 1]:
            length += 1
        return length
