"""Notice a model that goes by a token's index in the row, and not by its position id.

The two differ on the tree, and after padding on the left. Comparing outputs is not enough to tell,
because the effect may begin only thousands of tokens into the row.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# These only pick or place values, as when tokens are sent to their experts.
INDEXING = ("__getitem__", "index", "gather", "scatter", "take")


class RowIndexWatch(TorchFunctionMode):
    """Follows each `arange(length)`. `computed_with` says that one became floating-point values.

    `length` should be a number that is none of the model's own dimensions.
    """

    def __init__(self, length: int) -> None:
        self.length = length
        self.computed_with = False
        # Holding the tensors keeps their ids from being used again.
        self._indices: dict[int, Tensor] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Iterable[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if not isinstance(result, Tensor) or result.dtype == torch.bool:
            return result
        sources = args[:1] if getattr(func, "__name__", "").startswith(INDEXING) else args
        is_new = func is torch.arange and len(result) == self.length
        if is_new or any(id(source) in self._indices for source in sources):
            self._indices[id(result)] = result
            self.computed_with |= result.is_floating_point()
        return result
