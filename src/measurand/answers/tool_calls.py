"""Find the tool calls that a response writes as text. They are parsed, and never executed.

What a model family's tags mark as a call is one. Bare JSON or Python is a call only where it
stands apart from the prose, and is no part of a program.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from measurand.answers.call_markup import Stretch, calls_of, marked_calls
from measurand.answers.call_syntax import Schemas, bracket_end, call_with, malformed, offered_name
from measurand.answers.thinking import answer_start
from measurand.core.tools import ToolCall

# Each try may read to the end of the text, so the number that fail is bounded.
MOST_FAILED_TRIES = 50
# A model that writes more is stuck in a loop.
MOST_CALLS = 200
_FENCED = re.compile(
    r"(?:```[ \t]?[A-Za-z0-9]*[ \t\r]*\n|^```(?:json|python)?)(.*?)(?:^```|```[ \t\r]*$|\Z)",
    re.DOTALL | re.MULTILINE,
)
_VALUE = r"[\[{]|[A-Za-z_][\w.-]{0,127}\("
_BARE_START = re.compile(rf"^[ \t]*`?(?={_VALUE})|(?<=[:.!] )(?=[\[{{])", re.MULTILINE)
_NEXT_VALUE = re.compile(rf"[ \t]*[,;]?[ \t]*(?={_VALUE})")
_LINE_END = re.compile(r"`?[ \t\r,;.]*(?:#.*|<\|\w+\|>|</\w+>)?$", re.MULTILINE)
_REACT = re.compile(r"^Action: *([\w.-]+)\s+Action Input:\s*(?=\{)", re.MULTILINE)
_COMMENT = re.compile(r"^\s*(?:#|//).*", re.MULTILINE)
_BEGINS_A_CALL = re.compile(r"""[\[\s]*(?:[\w.-]+\(|\{.*?["'](?:arguments|parameters)["'])""", re.S)
_LIKE_A_FUNCTION = re.compile(r"[a-z][a-z\d]*(?:[_.][A-Za-z]|[A-Z])[\w.]*")


def calls_in(text: str, tool_names: Iterable[str] | Schemas) -> tuple[tuple[ToolCall, ...], str]:
    """The calls, and the text beside them. Those in a thought do not count.

    A malformed call has arguments that are no JSON object. Given each tool's schema by its name,
    arguments that lack a name or quotes are read by it.
    """
    schemas = tool_names if isinstance(tool_names, Mapping) else {x: {} for x in tool_names}
    start = answer_start(text)
    if start is None:
        return (), text
    answer = text[start:].rstrip()
    stretches = list(islice(marked_calls(answer, schemas), MOST_CALLS))
    unmarked = list(_unmarked(answer, schemas))
    # A mark may be mere text in the arguments of a bare call.
    if not stretches or any(x.start < stretches[0].start < x.end for x in unmarked):
        stretches = unmarked
    calls = [call for stretch in stretches for call in stretch.calls][:MOST_CALLS]
    if not calls:
        return (), text
    edges = [0, *(edge for stretch in stretches for edge in stretch[:2]), len(answer)]
    beside = (answer[a:b].strip() for a, b in zip(edges[::2], edges[1::2], strict=True))
    named = (replace(call, name=offered_name(call.name, schemas)) for call in calls)
    return tuple(named), "\n".join(filter(None, beside))


def _unmarked(text: str, schemas: Schemas) -> Iterator[Stretch]:
    prose, stretches = _FENCED.sub(lambda fence: " " * len(fence[0]), text), list[Stretch]()
    for fence in _FENCED.finditer(text):
        code = _COMMENT.sub("", fence[1]).strip()
        inside = list(_bare(code, schemas, is_alone=fence[0] == text))
        rest = len("".join(code.split())) - sum(
            len("".join(code[start:end].split())) for start, end, _ in inside
        )
        if inside and not rest:
            stretches.append(Stretch(*fence.span(), [x for part in inside for x in part.calls]))
    stretches += _reacts(prose, schemas) or _bare(prose, schemas, is_alone=prose == text)
    made: list[list[ToolCall]] = []
    for stretch in sorted(stretches, key=lambda x: x.start):
        # A call that is shown, explained and then given again is made once.
        is_repeat = stretch.calls in made and prose != text
        made.append(stretch.calls)
        yield stretch._replace(calls=[]) if is_repeat else stretch


def _reacts(text: str, schemas: Schemas) -> list[Stretch]:
    """ReAct's two lines, as LangChain's agents write them."""
    stretches = []
    for action in _REACT.finditer(text):
        if action[1] in schemas:
            end = bracket_end(text, action.end()) or len(text)
            call = call_with(action[1], text[action.end() : end])
            stretches.append(Stretch(action.start(), end, [call]))
            if end == len(text):
                break
    return stretches


def _bare(text: str, schemas: Schemas, *, is_alone: bool) -> Iterator[Stretch]:
    """`is_alone` says that the reply holds nothing but this text."""
    position = failures = 0
    while failures < MOST_FAILED_TRIES and (opening := _BARE_START.search(text, position)):
        calls, end = _run_of_calls(text, opening.end(), schemas)
        line_end = _LINE_END.match(text, end)
        is_whole = is_alone and not opening.start() and line_end and line_end.end() == len(text)
        if line_end and _are_meant(calls, text[opening.end() : end], schemas, bool(is_whole)):
            end = line_end.end()
            yield Stretch(opening.start(), end, calls)
        else:
            failures += end == len(text) or not calls
        position = end if calls or end < len(text) else opening.end() + 1


def _run_of_calls(text: str, start: int, schemas: Schemas) -> tuple[list[ToolCall], int]:
    """Those that follow one another on a line, and where they end."""
    calls: list[ToolCall] = []
    while True:
        end = bracket_end(text, start) or len(text)
        written = text[start:end]
        more = calls_of(written, schemas)
        if more is None and _is_broken_call(written):
            more = [malformed(written)]
        if not more:
            return [], end
        calls += more
        if not (following := _NEXT_VALUE.match(text, end)):
            return calls, end
        start = following.end()


def _is_broken_call(written: str) -> bool:
    """A tool's definition, said again, has a call's keys too."""
    return bool(_BEGINS_A_CALL.match(written)) and '"properties"' not in written


def _are_meant(calls: list[ToolCall], written: str, schemas: Schemas, is_whole: bool) -> bool:
    """A record with a name, a formula or a signature only looks like a call."""
    is_json = written.lstrip("[ \n").startswith("{")
    is_list = written.startswith("[")
    if any(offered_name(call.name, schemas) in schemas for call in calls):
        is_sound = all(call.values() is not None for call in calls)
        return is_sound or is_json or is_list or (is_whole and "=" in written)
    # A tool that the model made up.
    return (
        is_whole
        and bool(calls)
        and all(call.values() for call in calls)
        and (all(_LIKE_A_FUNCTION.fullmatch(x.name) for x in calls) or (is_list and not is_json))
    )
