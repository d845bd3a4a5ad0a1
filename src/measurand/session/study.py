"""A study: how observations become estimates and findings, and how those are shown."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Self

from measurand.core.latencies import LATENCIES
from measurand.core.records import Analysis, Result, Run
from measurand.report.default_view import default_view
from measurand.report.verdicts import with_verdicts
from measurand.report.view import ExitStatus, View


@dataclass(frozen=True)
class Study:
    """What is made of a command's observations.

    Args:
        name: Stored in each run folder, by which `score`, `rerun` and `report` find the study.
        analyse: Makes estimates and findings of what a run folder holds, and of nothing else.
        view: Says what to show of a result. By default, tables by the estimates' labels.
    """

    name: str
    analyse: Callable[[Run], Analysis]
    view: Callable[[Result], View] = default_view

    @classmethod
    def in_package(cls, package: str | None) -> Self:
        """With `analyse` in the package's analysis.py, and `view` in its view.py.

        Neither is imported until it is needed, so that `--help` is quick.
        """
        return cls(
            str(package).rpartition(".")[2],
            partial(_call, f"{package}.analysis", "analyse"),
            partial(_call, f"{package}.view", "view"),
        )

    def shown(self, result: Result) -> View:
        """Whatever a study concludes, prompts with no reply make its command incomplete.

        Latencies are no part of a study's view, since they stand beside every command's cost.
        """
        own = tuple(x for x in result.estimates if x.name not in LATENCIES)
        view = with_verdicts(self.view(replace(result, estimates=own)), result)
        if result.record and any(finding.code == "incomplete" for finding in result.findings):
            return replace(view, status=max(view.status, ExitStatus.INCOMPLETE))
        return view

    def as_html(self, result: Result) -> str:
        from measurand.report.html import render_fragment

        return render_fragment(self.shown(result), result)


def no_analysis(_: Run) -> Analysis:
    """For a command that has no observations of its own."""
    return Analysis(())


def _call(module: str, function: str, argument: object) -> Any:
    return getattr(import_module(module), function)(argument)
