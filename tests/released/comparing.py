"""Says what of the release's output is missing or changed. Whatever is new is allowed."""

import json
import math
from fnmatch import fnmatchcase

# Places under a result whose key must stay, and whose value may change.
FREE = (
    # Prose.
    "details/about/title",
    "details/about/subtitle",
    "details/bound",
    "details/calibration/*/of",
    "details/cost/skipped/*",
    "details/statement/*",
    "details/tables/*/witnesses/*/words",
    "details/tasks/*/summary",
    "details/verdict/advice",
    "details/verdict/headline",
    # A task's version rises when a correction moves its scores.
    "details/tasks/*/version",
    # Times.
    "details/protocol/frozen_at",
    "details/work/seconds/*",
    "frozen_at",
)


def differences(expected, actual, place=""):
    """A mapping may gain keys. A list keeps its length and order."""
    if any(fnmatchcase(place, pattern) for pattern in FREE):
        return []
    if isinstance(expected, dict) and isinstance(actual, dict):
        found = []
        for key, value in expected.items():
            inner = f"{place}/{key}" if place else key
            found += (
                differences(value, actual[key], inner) if key in actual else [f"{inner} is gone"]
            )
        return found
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return [f"{place} had {len(expected)} entries, and has {len(actual)}"]
        pairs = enumerate(zip(expected, actual, strict=True))
        return [x for n, (was, now) in pairs for x in differences(was, now, f"{place}/{n}")]
    return [] if is_same(expected, actual) else [f"{place} was {expected!r}, and is {actual!r}"]


def is_same(expected, actual):
    if type(expected) not in (int, float) or type(actual) not in (int, float):
        return expected == actual and isinstance(expected, bool) == isinstance(actual, bool)
    if math.isnan(expected):
        return math.isnan(actual)
    if isinstance(expected, int):
        return expected == actual
    return math.isclose(expected, actual, rel_tol=1e-6, abs_tol=1e-6)


def keyed(entries, *names):
    """By the values under `names`, so that order does not count. Twins are numbered."""
    found = {}
    for entry in entries:
        key = json.dumps([entry.get(name) for name in names], sort_keys=True, ensure_ascii=False)
        while key in found:
            key += " again"
        found[key] = entry
    return found


def comparable(result):
    """A result with its unordered lists as mappings, and without its findings' messages."""
    if result is None:
        return None
    details = dict(result["details"])
    if result["command"] == "tasks":
        details["tasks"] = keyed(details["tasks"], "name")
    if result["command"] == "rerun":
        # The platform and the libraries' versions are those of whoever runs the tests.
        changes = [entry for entry in details["environment"] if entry["what"] != "platform"]
        details["environment"] = keyed(changes, "what")
    return result | {
        "details": details,
        "estimates": keyed(result["estimates"], "name", "by"),
        "findings": dict.fromkeys(keyed(result["findings"], "code", "level", "by"), True),
    }


def table_differences(expected, actual, place):
    """Columns may be added, and rows may come in another order."""
    changed = [
        f"{place}: the column {name} was {kind}, and is {actual.schema.get(name, 'gone')}"
        for name, kind in expected.schema.items()
        if actual.schema.get(name) != kind
    ]
    if changed:
        return changed
    actual = actual.select(expected.columns)
    if expected.equals(actual):
        return []
    return differences(sorted_rows(expected), sorted_rows(actual), place)


def sorted_rows(table):
    """Floats are rounded and count last, so that their last digits do not decide the order."""
    exact = [name for name, kind in table.schema.items() if "Float" not in str(kind)]
    floats = [name for name, kind in table.schema.items() if kind.is_float()]

    def key(row):
        rounded = [row[name] and round(row[name], 4) for name in floats]
        return repr([row[name] for name in exact]), repr(rounded)

    return sorted(table.to_dicts(), key=key)


def hashes_in(manifest):
    """Each hash of a model or of data, wherever it stands, with the key that it stands under."""
    if isinstance(manifest, list):
        return {found for inner in manifest for found in hashes_in(inner)}
    if not isinstance(manifest, dict):
        return set()
    names = ("fingerprint", "weights_hash", "data_hash", "corrections", "hash")
    own = {(name, manifest[name]) for name in names if isinstance(manifest.get(name), str)}
    return own | hashes_in(list(manifest.values()))
