"""Results as one HTML file that needs no network, and as a fragment for a notebook."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from measurand.core.records import Result, Run
from measurand.core.version import __version__
from measurand.report import numbers
from measurand.report.figures import Drawn
from measurand.report.items import pack
from measurand.report.model_table import table_answer, table_block
from measurand.report.text import spelled_out
from measurand.report.usage import usage_lines
from measurand.report.view import Chart, View

# They become one script, which the last starts.
_SCRIPTS = (
    "text",
    "conversation",
    "observations",
    "row",
    "item",
    "export",
    "item_links",
    "browser",
)


@dataclass(frozen=True)
class Part:
    """One run on the page. `name` tells it from the others, if there are any."""

    name: str
    view: View
    result: Result
    run: Run


def _svg(figure: Drawn, linked: bool) -> Markup:
    # Matplotlib is slow to import, and many pages have no chart.
    from measurand.report.drawing import svg

    return Markup(svg(figure, linked=linked))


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
    templates.filters["without_check"] = lambda by: {k: v for k, v in by.items() if k != "check"}
    templates.globals |= {
        "numbers": numbers,
        "usage_lines": usage_lines,
        "svg": _svg,
        "kind_of": lambda block: type(block).__name__,
    }
    return templates


def render_html(
    parts: Sequence[Part], overview: Iterable[Chart] = (), table: Mapping[str, Any] | None = None
) -> str:
    """`overview` are charts of the runs together, and `table` is their table of models by tasks."""
    layouts, asked = dict[str, Any](), {}
    for part in parts:
        name = part.name if len(parts) > 1 else ""
        for inner, layout in _chat_layouts(part.run.manifest).items():
            layouts[": ".join(filter(None, [name, inner]))] = layout
        # A study of a table asked no prompts to browse.
        if "variant" in part.run.observations:
            asked[name] = browsed(part)
    templates = files("measurand.report") / "templates"
    script = "\n".join((templates / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    page = _templates().get_template("report.html")
    return page.render(
        parts=[(part, _charts(part)) for part in parts],
        overview=list(overview),
        answer=table and table_answer(table),
        standings=table and table_block(table),
        data=Markup(pack(asked, layouts)) if asked else None,
        script=Markup(script),
        # The page may run this one script and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )


def browsed(part: Part) -> pl.DataFrame:
    return part.view.items(part.run) if part.view.items else part.run.observations


def _charts(part: Part) -> list[Chart]:
    return list(part.view.charts(part.run.observations)) if part.view.charts else []


def _chat_layouts(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    """By model or run, where the manifest has those of several."""
    stored: Mapping[str, Any] = manifest.get("frames", {})
    return stored if any(isinstance(inner, Mapping) for inner in stored.values()) else {"": stored}


def render_fragment(view: View, result: Result) -> str:
    return _templates().get_template("notebook.html").render(view=view, run=result.run)
