"""lm-eval: our engine as its model, and its tasks as ours. `TreeLM` is public."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from measurand.bridge.model import TreeLM

__all__ = ["TreeLM"]


def __getattr__(name: str) -> object:
    # On first use, because it imports torch.
    if name == "TreeLM":
        from measurand.bridge.install import require_lm_eval

        require_lm_eval()
        from measurand.bridge.model import TreeLM

        return TreeLM
    raise AttributeError(f"module 'measurand.bridge' has no attribute {name!r}")
