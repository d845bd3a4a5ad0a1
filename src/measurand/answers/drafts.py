"""Find where a response's answer begins, past working that it sets apart in a way of its own.

thinking.py has the marks that only ever hold a thought. These may also be a format that the user
asked for, so they decide only what is read first, and nothing is split off by them.
"""

import re

from measurand.answers.fields import is_answer_name

_WORKING = r"think|thought|reason|scratch|analy[sz]|reflect|monologue|draft|working|rationale|cot\b"
_OPENS = re.compile(
    r"\s*(?:<(?P<tag>[^\W\d][\w:-]{0,30})(?: [^<>\n]{0,80})?>|\[(?P<capitals>[A-Z_]{3,30})\]"
    r"|(?P<token><\|[^|<>\n]{1,30}\|>))"
)
_TOKEN = re.compile(r"<\|[^|<>\n]{1,30}\|>(?=\s*[^\s<])")
_HEADED = re.compile(rf"\s*[#*]{{0,4}} ?(?:here(?: is|'s| are) my )?(?:{_WORKING})", re.IGNORECASE)
_ANSWER_HEADING = re.compile(
    r"^[#*\[ ]{0,5}(?:here(?: is|'s) my |begin )?(?:final )?(?:response|output|reply)"
    r"(?:[*\] ]{0,3}:[* ]{0,3}|[*\] ]{0,3}$)",
    re.IGNORECASE | re.MULTILINE,
)


def draft_end(text: str) -> int | None:
    """0 if the text opens with no such working, and None if its working never ends."""
    opening = _OPENS.match(text)
    if opening is None:
        heading = _HEADED.match(text) and _ANSWER_HEADING.search(text)
        return heading.end() if heading else 0
    name = opening[opening.lastgroup or 0]
    if is_answer_name(name) or re.search("box|answer|solution", opening["token"] or ""):
        return 0
    if opening["token"]:
        end = max((token.end() for token in _TOKEN.finditer(text, opening.end())), default=0)
    else:
        closing = f"</{name}>" if opening["tag"] else f"[/{name}]"
        end = text.find(closing) + len(closing) if closing in text else 0
    return None if not end and re.search(_WORKING, opening[0], re.IGNORECASE) else end
