"""Evaluate language models, with the evidence of whether to believe each score.

The names in `__all__` are the public interface. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from measurand.errors import UsageError
from measurand.records import Estimate, Finding, Result
from measurand.version import __version__

if TYPE_CHECKING:
    from measurand.api import audit, demo, run

__all__ = ["Estimate", "Finding", "Result", "UsageError", "__version__", "audit", "demo", "run"]


def __getattr__(name: str) -> object:
    # On first use, so that `measurand --help` does not wait for the data libraries.
    if name in __all__:
        return getattr(import_module("measurand.api"), name)
    raise AttributeError(f"module 'measurand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
