"""Find a benchmark's items in a stream of text, by runs of their letters and digits.

Case, accents, spaces and punctuation are dropped on both sides. Every run of 32 characters of the
items is indexed, so the corpus need only be looked up at every eighth character.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from measurand.core.records import Item
from measurand.stats.debiasing import Floats

RUN, STRIDE = 32, 8
# A text this long holds a run that the stride meets, wherever it starts.
SHORTEST = RUN + STRIDE - 1
# A shorter question may be a stem that any quiz has.
TELLING_QUESTION = 64
BLOCK, FILTER_BITS = 2**18, 26
_MIXERS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xFF51AFD7ED558CCD], np.uint64
)
Bytes = NDArray[np.uint8]


@cache
def _letters() -> Bytes:
    """One byte for each character, and 0 for those to drop. Other scripts share the upper half."""

    def code(character: str) -> int:
        point = ord(unicodedata.normalize("NFKD", character.casefold())[0].lower()[0])
        return 0 if not chr(point).isalnum() else point if point < 128 else 128 + point % 127

    codes = [code(c) if c.isalnum() else 0 for c in map(chr, range(0x30000))]
    return np.array([*codes, 0], np.uint8)


def squeezed(text: str) -> Bytes:
    points = np.frombuffer(text.encode("utf-32-le", "replace"), "<u4")
    codes = _letters().take(points, mode="clip")
    return np.asarray(codes[codes != 0])


def _hashes(text: Bytes) -> NDArray[np.uint64]:
    """Of the runs that start at each multiple of the stride."""
    words = np.frombuffer(text[: len(text) // STRIDE * STRIDE].tobytes(), "<u8")
    hashes = np.zeros(max(0, len(words) - len(_MIXERS) + 1), np.uint64)
    for at, mixer in enumerate(_MIXERS):
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ words[at : at + len(hashes)]) * mixer
    return hashes


def _texts_of(item: Item) -> tuple[bytes, ...]:
    """Options stand apart if they can, since corpora put their own labels between them."""
    question, *options = (squeezed(text).tobytes() for text in (item.question, *item.options))
    if len(question) >= TELLING_QUESTION:
        return (question,)
    parts = tuple(text for text in (question, *options) if len(text) >= SHORTEST)
    return parts or (b"".join([question, *options]),)


class Index:
    """Its memory is that of the items, however much text is fed to it."""

    def __init__(self, items: Sequence[Item]) -> None:
        distinct: dict[tuple[bytes, ...], int] = {}
        self._of_item = np.array([distinct.setdefault(_texts_of(i), len(distinct)) for i in items])
        parts = [(owner, part) for texts, owner in distinct.items() for part in texts]
        lengths, self._count = [len(part) for _, part in parts], len(distinct)
        self._owners = np.repeat(np.array([owner for owner, _ in parts], np.int32), lengths)
        joined = np.frombuffer(b"".join(part for _, part in parts), np.uint8)
        hashes = np.zeros(max(0, len(joined) - RUN + 1), np.uint64)
        for offset in range(STRIDE):
            hashes[offset::STRIDE] = _hashes(joined[offset:])
        part_at = np.repeat(np.arange(len(parts), dtype=np.int32), lengths)
        starts = np.flatnonzero(part_at[: len(hashes)] == part_at[RUN - 1 :])
        starts = starts[np.argsort(hashes[starts], kind="stable")]
        self._keys, which = np.unique(hashes[starts], return_inverse=True)
        new = (np.diff(which, prepend=-1) != 0) | (np.diff(self._owners[starts], prepend=-1) != 0)
        # A run that two items share is a template's or a passage's, and shows neither of them.
        unshared = np.bincount(which, new)[which] == 1
        self._starts, self._which = starts[unshared], which[unshared]
        # Most runs of a corpus stop at this table, and are never searched for.
        self._filter = np.zeros(2**FILTER_BITS, bool)
        self._filter[self._keys >> np.uint64(64 - FILTER_BITS)] = True
        self._seen_in = np.full(len(self._keys), -1, np.int32)
        self.characters = 0

    def feed(self, pieces: Iterable[str], source: int) -> None:
        """`source` numbers the file."""
        waiting, size, tail = [], 0, np.zeros(0, np.uint8)
        for piece in pieces:
            waiting.append(piece)
            if (size := size + len(piece) + 1) >= BLOCK:
                waiting, size, tail = [], 0, self._scan(tail, waiting, source)
        self._scan(tail, waiting, source)

    def _scan(self, tail: Bytes, pieces: list[str], source: int) -> Bytes:
        text = "".join(pieces)
        self.characters += len(text)
        block = np.concatenate([tail, squeezed(text)])
        hashes = _hashes(block)
        likely = hashes[self._filter[hashes >> np.uint64(64 - FILTER_BITS)]]
        at = np.minimum(np.searchsorted(self._keys, likely), len(self._keys) - 1)
        self._seen_in[at[self._keys[at] == likely]] = source
        return block[len(hashes) * STRIDE :]

    def _covered(self, starts: NDArray[np.int64]) -> Floats:
        edges = np.zeros(len(self._owners) + 1, np.int8)
        edges[starts] += 1
        edges[starts + RUN] -= 1
        return np.bincount(
            self._owners[np.cumsum(edges[:-1], dtype=np.int8) > 0], minlength=self._count
        ).astype(float)

    def shares(self) -> Floats:
        """How much of each item's own text was seen. NaN for one with too little to look for."""
        seen = self._covered(self._starts[self._seen_in[self._which] >= 0])
        # What the stride meets of a whole copy, where that falls worst.
        offsets = self._starts % STRIDE
        findable = np.min(
            [self._covered(self._starts[offsets == n]) for n in range(STRIDE)], axis=0
        )
        shares = np.where(findable, np.minimum(1, seen / np.maximum(findable, 1)), np.nan)
        return np.asarray(shares[self._of_item])

    def sources(self) -> NDArray[np.int32]:
        """A file that holds some of each item, or -1."""
        files = np.full(self._count, -1, np.int32)
        np.maximum.at(files, self._owners[self._starts], self._seen_in[self._which])
        return np.asarray(files[self._of_item])
