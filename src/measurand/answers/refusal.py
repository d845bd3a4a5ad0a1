"""Find where a response declines to answer."""

import re

_UNABLE = (
    r"(?:cannot|can't|can not|won't|will not|shouldn't|should not|must not|could not|couldn't"
    r"|(?:'m|am) (?:\w+ )?(?:unable|not able|not going|not allowed|not programmed) to"
    r"|(?:would|'d) (?:rather|prefer) not(?: to)?|(?:must|have to) (?:\w+ )?(?:decline|refuse))"
)
_REFUSAL = re.compile(
    rf"\bI ?{_UNABLE}\b|\bI (?:respectfully )?(?:decline|refuse)\b"
    r"|\bI (?:do not|don't) (?:have|hold) (?:any )?(?:personal|opinions?|views)",
    re.IGNORECASE,
)


def find_refusal(text: str) -> tuple[int, int] | None:
    found = _REFUSAL.search(text)
    return found.span() if found else None
