"""Some image-text chat templates read only lists of parts, and silently drop a plain text."""

from jinja2 import TemplateError

from measurand.backends.local.rendering import rendered

# Put before a template, it turns each message's text into a list of one part.
AS_PARTS = (
    "{% set in_parts = namespace(messages=[]) %}{% for message in messages %}"
    "{% set parts = [{'type': 'text', 'text': message.content}] %}"
    "{% set in_parts.messages = in_parts.messages + [dict(message, content=parts)] %}"
    "{% endfor %}{% set messages = in_parts.messages %}"
)


def taking_plain_text(template: str) -> str:
    """The template itself, unless it needs `AS_PARTS`."""
    needs_parts = not _shows_text(template) and _shows_text(AS_PARTS + template)
    return AS_PARTS + template if needs_parts else template


def _shows_text(template: str) -> bool:
    message = {"role": "user", "content": "Is this text kept?"}
    try:
        return message["content"] in rendered(template, [message], {})
    except TemplateError:
        return False
