"""Results as one HTML file that needs no network, and as a fragment for a notebook."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from measurand.core.records import Result
from measurand.core.version import __version__
from measurand.report import findings, gates, layout, pivots, wording
from measurand.report.charts import charts, scores_chart
from measurand.report.items import pack
from measurand.report.text import spelled_out


@dataclass(frozen=True)
class Part:
    """One run on the page. `frames` are its manifest's."""

    name: str
    result: Result
    table: pl.DataFrame
    frames: Mapping[str, Any]


@cache
def _templates() -> Environment:
    def finalize(value: object) -> object:
        return (
            spelled_out(value)
            if isinstance(value, str) and not isinstance(value, Markup)
            else value
        )

    templates = Environment(
        loader=PackageLoader("measurand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=finalize,
    )
    templates.globals |= {
        "layout": layout,
        "wording": wording,
        "findings": findings,
        "gates": gates,
        "pivots": pivots,
    }
    return templates


def render_html(parts: Sequence[Part]) -> str:
    several, frames = len(parts) > 1, dict[str, Any]()
    names = [part.name if several else "" for part in parts]
    for name, part in zip(names, parts, strict=True):
        # A comparison holds the frames of each of its runs, and a gate those of each model.
        nested = part.result.command == "compare" or "decision" in part.result.details
        own = part.frames if nested else {"": part.frames}
        frames |= {": ".join(filter(None, [name, run])): frame for run, frame in own.items()}
    scored = {p.name: p.result for p in parts if several and "setup" in p.result.details}
    # A study of a table asked no prompts to browse.
    asked = {name: p.table for name, p in zip(names, parts, strict=True) if "variant" in p.table}
    script = (files("measurand.report") / "templates" / "browser.js").read_text(encoding="utf-8")
    return (
        _templates()
        .get_template("report.html")
        .render(
            parts=[(part, charts(part.result, part.table)) for part in parts],
            overview=list(scores_chart(scored)),
            data=Markup(pack(asked, frames)) if asked else None,
            script=Markup(script),
            # The page may run this one script and no other.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
        )
    )


def render_fragment(result: Result) -> str | None:
    """None for a listing, which a notebook then shows as plain text."""
    if (
        result.details.keys().isdisjoint({"setup", "decision", "about"})
        and result.command != "compare"
    ):
        return None
    return _templates().get_template("notebook.html").render(result=result)
