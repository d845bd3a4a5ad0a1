"""lm-eval's own command line, with our engine behind `--model hf`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from measurand.backends.local.load_errors import needs_trust
from measurand.bridge.install import require_lm_eval, using_mirror

ALIASES = ("hf", "hf-auto", "huggingface")


def run_lm_eval(arguments: Sequence[str]) -> None:
    require_lm_eval()
    import lm_eval.models  # noqa: F401  (fills the registry)
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.api import registry

    get_model, argv = registry.get_model, sys.argv

    cleanup = ExitStack()

    def guarded(model_class: Any) -> object:
        class Guarded(model_class):  # type: ignore[misc]
            def __init__(self, *given: Any, **options: Any) -> None:
                if not options.get("trust_remote_code"):
                    cleanup.enter_context(_refusing_checkpoint_code())
                super().__init__(*given, **options)

        return Guarded

    # The registry refuses a second class under a taken name, and `--help` should not load torch.
    def ours_or_theirs(name: str) -> object:
        from measurand.bridge.model import TreeLM, fall_back

        if name in ALIASES:
            return guarded(TreeLM)
        fall_back("This run", f"the engine stands behind --model hf, not --model {name}")
        return get_model(name)

    # lm-eval spells the flag with underscores.
    arguments = ["--trust_remote_code" if x == "--trust-remote-code" else x for x in arguments]
    registry.get_model, sys.argv = ours_or_theirs, ["measurand lm-eval", *arguments]
    try:
        with using_mirror(), cleanup:
            cli_evaluate()
    finally:
        registry.get_model, sys.argv = get_model, argv


@contextmanager
def _refusing_checkpoint_code() -> Iterator[None]:
    """Some of lm-eval's tasks, such as RULER, load the tokenizer again and trust it unasked."""

    def refuse(model: object, *_: object, **__: object) -> None:
        raise needs_trust(model)

    with patch("transformers.dynamic_module_utils.get_cached_module_file", refuse):
        yield
