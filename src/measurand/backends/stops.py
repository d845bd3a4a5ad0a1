"""Stop strings: where one ends a response, and noticing it while decoding."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from measurand.answers.thinking import USUAL, Marks, answer_start
from measurand.backends.protocol import DECLINED, Generated


def first_stop(text: str, stops: Sequence[str], marks: Marks = USUAL) -> tuple[int, str] | None:
    """The earliest stop string and its place. None fires in thinking or before the first word."""
    start = answer_start(text, marks)
    if start is None:
        return None
    places = [(text.find(stop, start), stop) for stop in stops]
    return min(((place, stop) for place, stop in places if place >= 0), default=None)


def cut_at_stop(reply: Generated, stops: Sequence[str], marks: Marks = USUAL) -> Generated:
    """A refusal is left whole."""
    if reply.finish_reason in DECLINED or not (earliest := first_stop(reply.text, stops, marks)):
        return reply
    place, stop = earliest
    return replace(reply, text=reply.text[:place], finish_reason="stop", stop_string=stop)


def stop_check(
    stops: Sequence[str],
    decode: Callable[[Sequence[int]], str],
    confirm: Callable[[Sequence[int]], bool],
) -> Callable[[Sequence[int]], bool] | None:
    """A test to run after each token. It asks `confirm` only when the end looks right."""
    if not stops:
        return None
    # A token holds at least a byte. Two more keep a leading space that decoding would strip.
    reach = max(len(stop.encode()) for stop in stops) + 2

    def check(tokens: Sequence[int]) -> bool:
        recent = decode(tokens[-reach:])
        return any(stop in recent for stop in stops) and confirm(tokens)

    return check
