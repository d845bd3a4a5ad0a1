"""From a run to its result: observations first, then the analysis, and last the report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measurand.analysis.latency import latencies
from measurand.core.records import Finding, Result, Run
from measurand.report.html import Part, render_html
from measurand.runs import folder
from measurand.session.study import Study

log = logging.getLogger(__name__)


def analysed(study: Study, run: Run) -> Result:
    """What the study makes of the run, with its latencies, notes and title."""
    analysis, manifest = study.analyse(run), run.manifest
    notes = [Finding(**note) for note in manifest.get("notes", ())]
    findings = (*analysis.findings, *notes)
    details = dict(analysis.details)
    if about := {**manifest.get("about", {}), **details.get("about", {})}:
        details["about"] = about
    # A table that merges other runs would pool their latencies.
    timings = latencies(run.observations) if "model" in manifest else ()
    tables = {**run.tables, **analysis.tables}
    record = Run(
        {**manifest, **analysis.facts, "tables": list(tables)},
        run.observations if analysis.observations is None else analysis.observations,
        tables,
    )
    return Result(
        manifest["command"],
        (*analysis.estimates, *timings),
        findings,
        details,
        study=study,
        record=record,
    )


def save(study: Study, result: Result, *, into: Path | None = None) -> Result:
    """Write a whole result to its `run`, or `into` a draft that will become that folder."""
    assert result.run is not None and result.record is not None
    destination = into or result.run
    place = folder.write_observations(destination, result.record)
    return complete(study, result, result.record, destination, place)


def complete(study: Study, result: Result, stored: Run, destination: Path, place: Path) -> Result:
    """Add the result and its report to the run that `write_observations` `stored` in `place`."""
    assert result.record is not None
    folder.write_result(destination, place, stored, result.record, result)
    page = render_html([Part("", study.shown(result), result, result.record)])
    folder.write_report(destination, page)
    return result


@contextmanager
def saying_where(place: Path, destination: Path) -> Iterator[None]:
    """If the analysis or the report fails, say where the replies are."""
    try:
        yield
    except BaseException:
        log.warning("The observations are in %s.", place if place.exists() else destination)
        raise
