"""Take a request's secrets out of what a server says, and out of the HTTP libraries' logs."""

import html
import logging
import re
from collections.abc import Iterable
from urllib.parse import unquote

from measurand.core.secrets import MASK

# A shorter value may be part of a word or a number in a message, so it is masked only whole.
DISTINCT_IN_MESSAGE = 8
# A shorter one may be in a model's answer by chance, and masking it would change the score.
DISTINCT_IN_REPLY = 16
_SCHEME = re.compile(r"^(?:bearer|basic|token|key) +", re.IGNORECASE)


class Redactor(logging.Filter):
    def __init__(self, key: str | None, values: Iterable[str]) -> None:
        super().__init__()
        masks = {x: MASK for value in values for x in (_SCHEME.sub("", value), unquote(value))}
        if key:
            masks[key] = "[key]"
        self._in_messages: list[tuple[re.Pattern[str], str]] = []
        self._in_replies: list[tuple[re.Pattern[bytes], bytes]] = []
        # Longest first, since one secret may hold another.
        for secret in sorted(filter(str.strip, masks), key=len, reverse=True):
            pattern = "".join(map(_any_spelling, secret))
            if len(secret) >= DISTINCT_IN_REPLY:
                self._in_replies.append((re.compile(pattern.encode()), masks[secret].encode()))
            if len(secret) < DISTINCT_IN_MESSAGE:
                pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
            self._in_messages.append((re.compile(pattern), masks[secret]))

    def message(self, text: str) -> str:
        for pattern, mask in self._in_messages:
            text = pattern.sub(mask, text)
        return text

    def reply(self, body: bytes) -> bytes:
        for pattern, mask in self._in_replies:
            body = pattern.sub(mask, body)
        return body

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.message(record.getMessage()), ()
        # A connection's traceback may quote the URL.
        record.exc_info = None
        return True


def _any_spelling(character: str) -> str:
    """A pattern for it, as URLs, JSON and HTML may escape it. Each hop escapes other ones."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%{byte:02x}" for byte in character.encode())
    spellings = [rf"\{character}", rf"\u{ord(character):04x}", in_url, html.escape(character)]
    spellings += "+ " if character in "+ " else character
    return f"(?i:{'|'.join(map(re.escape, spellings))})"
