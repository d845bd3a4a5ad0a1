"""Say in a line why a checkpoint did not load."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from measurand.backends.local.checkpoint import Checkpoint
from measurand.core.errors import UsageError

LONGEST_CAUSE = 300


def needs_trust(model: object, consent: str = "--trust-remote-code") -> UsageError:
    return UsageError(
        f"{model} needs to run Python code of its own. If you have read it and trust it, pass "
        f"{consent}."
    )


def is_about_trust(error: Exception) -> bool:
    """transformers has no error type for this, and its message names the argument."""
    return isinstance(error, ValueError) and "trust_remote_code" in str(error)


def quantisation(checkpoint: Checkpoint) -> str | None:
    config = checkpoint.config()
    for part in (config, config.get("text_config") or {}):
        if settings := part.get("quantization_config"):
            return str(settings.get("quant_method") or "an unnamed method")
    return None


@contextmanager
def explaining_failure(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # Each weight format and architecture has error types of its own.
        if is_about_trust(error) and not checkpoint.trusted:
            raise needs_trust(checkpoint.folder) from error
        # Some messages go on to list every architecture that transformers knows.
        cause = textwrap.shorten(str(error) or repr(error), LONGEST_CAUSE, placeholder=" ...")
        message = f"Cannot load the model in {checkpoint.folder}: {cause.rstrip('.')}."
        if method := quantisation(checkpoint):
            message += (
                f" It is quantised with {method}. Use the unquantised checkpoint, or serve this "
                "one and use -m openai:NAME."
            )
        raise UsageError(message) from error
