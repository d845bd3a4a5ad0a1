"""Load a checkpoint's tokenizer, with a chat template that takes plain text."""

from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer

from measurand.backends.local.checkpoint import Checkpoint
from measurand.backends.local.load_errors import explaining_failure

# Put before a template, it turns each message's text into a list of one part.
AS_PARTS = (
    "{% set in_parts = namespace(messages=[]) %}{% for message in messages %}"
    "{% set parts = [{'type': 'text', 'text': message.content}] %}"
    "{% set in_parts.messages = in_parts.messages + [dict(message, content=parts)] %}"
    "{% endfor %}{% set messages = in_parts.messages %}"
)


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    with explaining_failure(checkpoint):
        # Left unset, transformers would ask on standard input.
        tokenizer = AutoTokenizer.from_pretrained(
            checkpoint.tokenizer_folder, trust_remote_code=checkpoint.trusted
        )
    if not getattr(tokenizer, "chat_template", None):
        tokenizer.chat_template = checkpoint.chat_template()
    accept_plain_text(tokenizer)
    return tokenizer


def accept_plain_text(tokenizer: Any) -> None:
    """Some image-text templates read only lists of parts, and drop a plain text without a word."""
    template = tokenizer.chat_template
    if not isinstance(template, str) or _shows_text(tokenizer, template):
        return
    if _shows_text(tokenizer, AS_PARTS + template):
        tokenizer.chat_template = AS_PARTS + template


def _shows_text(tokenizer: Any, template: str) -> bool:
    message = {"role": "user", "content": "Is this text kept?"}
    try:
        text = tokenizer.apply_chat_template([message], chat_template=template, tokenize=False)
    except (TemplateError, TypeError):
        return False
    return message["content"] in text
