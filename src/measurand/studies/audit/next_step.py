"""The command that goes on from an audit."""

from collections.abc import Mapping
from typing import Any

from measurand.session.command_line import command_line

_FROM_PYTHON = "call audit again with settle=True, and no budget or sample"


def settling_command(manifest: Mapping[str, Any]) -> str:
    left_out = dict.fromkeys(("sample", "limit", "full", "budget"))
    call = manifest.get("call")
    return (call and command_line(call, **left_out, settle=True)) or _FROM_PYTHON


def has_more_items(manifest: Mapping[str, Any]) -> bool:
    if settling := manifest.get("settling"):
        return any(arm["items"] < settling["of_items"] for arm in settling["asked"])
    return bool(manifest["tasks"][0]["items"] < manifest.get("of_items", float("inf")))


def how_to_settle(manifest: Mapping[str, Any]) -> str:
    """To end an undetermined finding."""
    if has_more_items(manifest):
        return f"To ask for them: {settling_command(manifest)}"
    return f"The task has no more. To decide it for these items: {settling_command(manifest)}"


def next_command(manifest: Mapping[str, Any], *, is_incomplete: bool, is_open: bool) -> str:
    call = manifest.get("call")
    if is_incomplete:
        return (call and command_line(call)) or "repeat the call"
    if is_open and (has_more_items(manifest) or "settling" not in manifest):
        return settling_command(manifest)
    return (call and command_line(call, verbose=True)) or "open the report, for every item"
