"""lm-eval's own command line, with our engine behind `--model hf`."""

import sys
from collections.abc import Sequence

from measurand.bridge.install import require_lm_eval, using_mirror

ALIASES = ("hf", "hf-auto", "huggingface")


def run_lm_eval(arguments: Sequence[str]) -> None:
    require_lm_eval()
    import lm_eval.models  # noqa: F401  (fills the registry)
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.api import registry

    get_model, argv = registry.get_model, sys.argv

    # The registry refuses a second class under a taken name, and `--help` should not load torch.
    def ours_or_theirs(name: str) -> object:
        from measurand.bridge.model import TreeLM, fall_back

        if name in ALIASES:
            return TreeLM
        fall_back("This run", f"the engine stands behind --model hf, not --model {name}")
        return get_model(name)

    registry.get_model, sys.argv = ours_or_theirs, ["measurand lm-eval", *arguments]
    try:
        with using_mirror():
            cli_evaluate()
    finally:
        registry.get_model, sys.argv = get_model, argv
