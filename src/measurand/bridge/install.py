"""Check the installed lm-eval, and point it to the mirror."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from measurand.core.errors import UsageError, require_extra
from measurand.tasks.hub import mirrored

# The bridge overrides private methods, so a version is listed only once the tests pass on it.
SUPPORTED = ("0.4.13",)


def require_lm_eval() -> None:
    require_extra("lm-eval", "lm_eval", "torch", "transformers")
    if (installed := version("lm_eval")) not in SUPPORTED:
        raise UsageError(
            f"measurand works with lm-eval {', '.join(SUPPORTED)}, and {installed} is installed. "
            f"Run: pip install lm-eval=={SUPPORTED[-1]}"
        )


@contextmanager
def using_mirror() -> Iterator[None]:
    """lm-eval's tasks load from MEASURAND_MIRROR the data sets that it has."""
    import datasets

    load = datasets.load_dataset

    def load_dataset(path: str, *arguments: Any, **options: Any) -> Any:
        return load(mirrored(path) or path, *arguments, **options)

    datasets.load_dataset = load_dataset
    try:
        yield
    finally:
        datasets.load_dataset = load
