"""A build's verdicts as Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Sequence
from itertools import groupby

from measurand.core.cases import Case
from measurand.core.phrases import counted, shortened
from measurand.report.text import one_line
from measurand.report.verdicts import (
    MOST_CASES,
    MOST_ITEMS,
    WORDS,
    failing_items,
    tally,
    worst_first,
)

# With these, a summary stays below the 65,536 characters of a comment on GitHub.
LONGEST_NAME, LONGEST_TEXT = 150, 1000
# A word or a number, of which no renderer makes a link, a mention, an emoji or a tag.
_PLAIN = re.compile(r"\(?([^\W\d_]+(['-][^\W\d_]+)*|[-+]?\d{1,3}(,\d{3})*(\.\d+)?%?|=)\)?[.,;:]?")


def as_markdown(command: str, cases: Sequence[Case], headlines: Sequence[str]) -> str:
    """`headlines` are the command's own answer."""
    lines = [f"### measurand {command}" + (f": {tally(cases)}" if cases else ""), ""]
    for headline in headlines[:MOST_ITEMS]:
        if not any(headline in case.message for case in cases):
            # At the start of a line, a number and a full stop would open a list.
            first, _, rest = shortened(headline, LONGEST_TEXT // 2).partition(" ")
            lines += [f"{first if first.isalpha() else _code(first)} {_prose(rest)}", ""]
    for case in worst_first(cases)[:MOST_CASES]:
        verdict, name = WORDS[case.outcome].capitalize(), shortened(case.name, LONGEST_NAME)
        lines.append(f"- **{verdict}** {_code(name)}: {_prose(case.message)}")
    if len(cases) > MOST_CASES:
        lines.append(f"- And {tally(worst_first(cases)[MOST_CASES:])}.")
    if items := failing_items(cases):
        lines += ["", f"{counted(len(items), 'failing item')}:", ""]
    for name, reason in items[:MOST_ITEMS]:
        name, reason = shortened(name, LONGEST_NAME), shortened(reason, LONGEST_TEXT // 2)
        lines.append(f"- {_code(name)}: {_code(reason)}")
    if len(items) > MOST_ITEMS:
        lines.append(f"- And {len(items) - MOST_ITEMS:,} more.")
    return "\n".join(lines).rstrip() + "\n"


def _prose(text: str) -> str:
    """Our own sentences, which may quote a user's names or a server's error."""
    words = shortened(one_line(text), LONGEST_TEXT).split()
    runs = groupby(words, key=lambda word: bool(_PLAIN.fullmatch(word)))
    return " ".join(" ".join(run) if is_plain else _code(" ".join(run)) for is_plain, run in runs)


def _code(text: str) -> str:
    """Only in a code span does GitHub make no link of an address, a #number or an @name."""
    line = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line or ' '}`"
