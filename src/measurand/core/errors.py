"""The errors that users see as one message, with no traceback."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec


class UsageError(ValueError):
    """Bad input or usage. The message names the cause and the next step."""


class BackendError(RuntimeError):
    """The model stopped replying. Replies received so far are kept."""


def unknown(kind: str, name: str, known: Iterable[str], *, otherwise: str = "") -> UsageError:
    """An error for a name that is not in `known`, pointing to the nearest one."""
    names = {valid.casefold(): valid for valid in known}
    if near := difflib.get_close_matches(name.casefold(), names, n=1):
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {names[near[0]]!r}?")
    choices = otherwise or ", ".join(names.values())
    return UsageError(f"Unknown {kind} {name!r}. Choose from: {choices}.")


def require_extra(extra: str, *modules: str) -> None:
    """Check that an optional dependency is installed, without importing it."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UsageError(
            f"This needs {' and '.join(missing)}. "
            f"In the measurand checkout, run: pip install '.[{extra}]'"
        )
