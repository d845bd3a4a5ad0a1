"""Named requirements on a response: the types, and how users write them."""

from measurand.checks.registry import prepare

__all__ = ["prepare"]
