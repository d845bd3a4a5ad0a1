"""A build's verdicts as one assertion, for a test suite."""

from collections.abc import Sequence
from dataclasses import replace

from measurand.analysis.requirements import check_measured
from measurand.analysis.verdicts import verdicts_of
from measurand.core.cases import outcome_of
from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.core.requirements import Requirement
from measurand.report.verdicts import as_text
from measurand.runs import folder
from measurand.runs.experiments import runs_in
from measurand.session.build import Build


def assert_passes(result: Result, *requirements: str) -> None:
    """Raise AssertionError, with the failing items, unless the result would pass a build.

    Any verdicts of the call that gave the result count too: those of `require` and of `fail_on`.
    An incomplete run never passes. With nothing to check, it raises `UsageError`.

    Args:
        result: What `run`, `score`, `audit` or `compare` returned.
        requirements: As after --require, such as "accuracy>=0.85".
    """
    __tracebackhide__ = True
    if not isinstance(result, Result):
        raise UsageError(f"assert_passes takes a Result, and got a {type(result).__name__}.")
    if not all(isinstance(text, str) for text in requirements):
        raise UsageError('Give each requirement as a text of its own, such as "accuracy>=0.85".')
    if requirements:
        parsed, runs = [Requirement.parse(text) for text in requirements], _runs_of(result)
        check_measured(parsed, runs)
        result = Build(parsed).judged(result, runs)
    if not (cases := verdicts_of(result)):
        raise UsageError(
            'There is nothing to check. Give a requirement, as in assert_passes(result, "accuracy'
            '>=0.85"), or the result of a call with require= or fail_on=.'
        )
    if outcome_of(cases) != "passed":
        report = f"\nReport: {result.run / 'report.html'}" if result.run else ""
        raise AssertionError(as_text(cases) + report)


def _runs_of(result: Result) -> Sequence[Result]:
    """An experiment's are in its folder."""
    paths = runs_in(result.run) if result.run else ()
    return [replace(folder.read_result(x), record=folder.read_run(x)) for x in paths] or [result]
