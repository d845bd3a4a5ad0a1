"""Lower a budget that a server refuses as too large, by the limits that its errors name."""

import logging
import re
from dataclasses import dataclass

from measurand.backends.served.wire import CallError
from measurand.core.records import Context

# With less room than this, it is the prompt that is too long.
LEAST_ROOM = 256
# Fewer than most texts have, so that a prompt's length is seldom underestimated.
BYTES_A_TOKEN, TEMPLATE_TOKENS = 3, 64

_TOO_LARGE = re.compile(r"max\w*tokens|context (?:length|limit)|too large", re.IGNORECASE)
# In the words of vLLM, SGLang, OpenRouter and Anthropic.
_WINDOW = re.compile(r"(?:context length (?:is|of) |max_model_len=\D{0,20}|\+ \d+ > )(\d+)")
# Those of OpenAI, Anthropic, Groq and DeepSeek.
_OUTPUT = re.compile(r"(?:at most |max_tokens: \d+ > |less than or equal to `?|\[1, )(\d+)")

log = logging.getLogger(__name__)


@dataclass
class Limits:
    """The most tokens that a server has said it writes, and that it reads and writes together."""

    output: int | None = None
    window: int | None = None

    def fitted(self, budget: int, context: Context) -> int:
        if self.window:
            text = context if isinstance(context, str) else "".join(x.content for x in context)
            room = self.window - len(text.encode()) // BYTES_A_TOKEN - TEMPLATE_TOKENS
            budget = min(budget, max(room, LEAST_ROOM))
        return min(budget, self.output or budget)

    def lowered(self, budget: int, context: Context, error: CallError) -> int | None:
        """The budget to try next. None if a smaller one would not help."""
        said = str(error)
        if error.status not in (400, 413, 422) or error.ran_out or not _TOO_LARGE.search(said):
            return None
        known = self.output, self.window
        if window := _WINDOW.search(said):
            self.window = int(window[1])
        elif output := _OUTPUT.search(said):
            self.output = int(output[1])
        if known != (self.output, self.window):
            log.warning("Budgets are lowered to what the server takes. It said %s", said)
        if (fitted := self.fitted(budget, context)) < budget:
            return fitted
        return max(budget // 2, LEAST_ROOM) if budget > LEAST_ROOM else None
