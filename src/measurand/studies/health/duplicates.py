"""Items that repeat each other, within a split or across two."""

import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from measurand.core.records import Item
from measurand.studies.health.review import Review, flagged

# The share of three-word runs that near-duplicates have in common (Jaccard's index).
NEAR = 0.8
# Signs and brackets stay, as "2+2" and "2-2" are two questions. A sentence's marks go.
_WORD = re.compile(r"""\w+|(?<=\d)!|[^\w\s.,;:?!"'\u2018-\u201f]""")
# Templates over a few words make every item a candidate for every other. With more candidates than
# this, an item is held against all the earlier ones at once.
MOST_HOLDERS = 40


def _words(text: str) -> tuple[str, ...]:
    # One copy of each word, since every item's are held at once.
    return tuple(map(sys.intern, _WORD.findall(text.casefold())))


def _content(item: Item) -> tuple[tuple[str, ...], ...]:
    """Whatever the case, the punctuation and the order of the options."""
    return _words(item.question) or (item.question,), *sorted(map(_words, item.options))


def _key(item: Item) -> tuple[str, ...]:
    return _words(item.right_answer or "")


class _Overlaps:
    """For each member, the sets that hold it, as the bits of one integer."""

    def __init__(self, sets: Sequence[set[int]]) -> None:
        self._sets, self._holders = sets, defaultdict[int, int](int)
        for index, members in enumerate(sets):
            for member in members:
                self._holders[member] |= 1 << index

    def near(self, later: int) -> Iterator[int]:
        """The earlier sets that lack no more of its members than a near one may."""
        members = self._sets[later]
        spare = len(members) - math.ceil(NEAR * len(members) - 1e-9)
        # At place n, the sets that lack at most n of the members so far.
        within = [(1 << later) - 1] * (spare + 1)
        for member in members:
            holders = self._holders[member]
            within = [
                own & holders | fewer for own, fewer in zip(within, [0, *within], strict=False)
            ]
        found = within[-1]
        while found:
            yield (found & -found).bit_length() - 1
            found &= found - 1


def near_pairs(sets: Sequence[set[int]]) -> Iterator[tuple[int, int]]:
    """For each set, one earlier set that is `NEAR` it, if any is.

    Two such sets must share one of their rarest members, so only those are indexed.
    """
    uses, holders = Counter(x for members in sets for x in members), dict[int, list[int]]()
    overlaps = None
    for later, members in enumerate(sets):
        rarest = sorted(members, key=lambda x: (uses[x], x))[
            : len(members) - math.ceil(NEAR * len(members) - 1e-9) + 1
        ]
        if any(len(holders.get(x, ())) > MOST_HOLDERS for x in rarest):
            overlaps = overlaps or _Overlaps(sets)
            candidates: Iterable[int] = overlaps.near(later)
        else:
            candidates = sorted({index for x in rarest for index in holders.get(x, ())})
        for earlier in candidates:
            shared = len(members & sets[earlier])
            if shared >= NEAR * (len(members) + len(sets[earlier]) - shared) - 1e-9:
                yield later, earlier
                break
        for x in rarest:
            if uses[x] > 1:
                holders.setdefault(x, []).append(later)


def _repeats(items: Sequence[Item]) -> tuple[dict[int, int], dict[int, int]]:
    """From an item's index to an earlier one's: the same, and nearly so with the same answer."""
    firsts: dict[object, int] = {}
    same, by_key = {}, dict[object, list[int]]()
    contents = list(map(_content, items))
    for index, content in enumerate(contents):
        if (first := firsts.setdefault(content, index)) != index:
            same[index] = first
        else:
            # Questions on one passage share most of their words, but not their answer.
            by_key.setdefault(_key(items[index]), []).append(index)
    near, runs = dict[int, int](), dict[tuple[str, ...], int]()
    for group in (group for group in by_key.values() if len(group) > 1):
        sets = [
            {
                runs.setdefault(part[n : n + 3], len(runs))
                for part in contents[index]
                for n in range(max(1, len(part) - 2))
            }
            for index in group
        ]
        near |= {group[later]: group[earlier] for later, earlier in near_pairs(sets)}
    return same, near


def duplicates(items: Sequence[Item], other_split: Sequence[Item]) -> Review:
    same, near = _repeats(items)

    def named(pairs: dict[int, int]) -> dict[str, str]:
        return {items[later].id: items[earlier].id for later, earlier in sorted(pairs.items())}

    keyed = [
        index for index in same if items[index].right_answer and items[same[index]].right_answer
    ]
    clashing = {
        i: same[i] for i in keyed if _key(items[i]) != _key(items[same[i]]) and items[i].options
    }
    checks = [
        ("duplicates", "duplicate_rate", named(same), "repeat an earlier one"),
        ("near-duplicates", "near_duplicate_rate", named(near), "nearly repeat an earlier one"),
        (
            "conflicting-keys",
            "conflicting_key_rate",
            named(clashing),
            "repeat one with another key",
        ),
    ]
    if count := len(other_split):
        both = [*other_split, *items]
        exact, close = _repeats(both)
        sources = {later: close.get(earlier, earlier) for later, earlier in (close | exact).items()}
        leaked = {
            both[later].id: both[min(first, (close | exact)[later])].id
            for later, first in sorted(sources.items())
            if later >= count > first
        }
        what = f"repeat, or nearly repeat, one of the {count:,} of another split"
        checks.append(("split-overlap", "split_overlap_rate", leaked, what))
    review = Review()
    for code, name, repeats, what in checks:
        examples = [f"{item} ({other})" for item, other in repeats.items()]
        review.add(flagged(code, name, items, repeats, what, examples))
    return review
