"""Stop strings: where one ends a response, and noticing it while decoding."""

from collections.abc import Callable, Sequence

from measurand.answers.thinking import answer_start


def first_stop(text: str, stops: Sequence[str]) -> tuple[int, str] | None:
    """The earliest stop string and its place. None fires in thinking or before the first word."""
    start = answer_start(text)
    if start is None:
        return None
    found = [(text.find(stop, start), stop) for stop in stops]
    return min((pair for pair in found if pair[0] >= 0), default=None)


def stop_check(
    stops: Sequence[str],
    decode: Callable[[Sequence[int]], str],
    confirm: Callable[[str, Sequence[str]], object],
) -> Callable[[Sequence[int]], bool] | None:
    """A test to run after each token. It decodes the whole text only when the end looks right."""
    if not stops:
        return None
    # A token holds at least a byte. Two more keep a leading space that decoding would strip.
    reach = max(len(stop.encode()) for stop in stops) + 2

    def check(tokens: Sequence[int]) -> bool:
        recent = decode(tokens[-reach:])
        return any(stop in recent for stop in stops) and bool(confirm(decode(tokens), stops))

    return check
