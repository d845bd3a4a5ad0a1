"""Load a checkpoint's tokenizer. Its chat template may be the one that the processor keeps."""

from typing import Any

from transformers import AutoTokenizer

from measurand.backends.local.checkpoint import Checkpoint
from measurand.backends.local.load_errors import explaining_failure


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    with explaining_failure(checkpoint):
        # Left unset, transformers would ask on standard input.
        tokenizer = AutoTokenizer.from_pretrained(
            checkpoint.tokenizer_folder, trust_remote_code=checkpoint.trusted
        )
    if template := checkpoint.chat_template():
        tokenizer.chat_template = template
    return tokenizer
