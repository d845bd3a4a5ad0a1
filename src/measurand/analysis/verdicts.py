"""All that decides a build: a result's own cases, an audit's --fail-on, and its completeness."""

from measurand.core.cases import Case, cases_in, outcome_of
from measurand.core.records import Result


def verdicts_of(result: Result) -> list[Case]:
    cases = cases_in(result.details)
    if "not_passed" in (decision := result.details.get("fail_on") or {}):
        failed = [x for x in result.findings if x.code in decision["failed"] and x.level != "pass"]
        said = " ".join(f"{x.code}: {x.message}" for x in failed) or "Nothing failed."
        if unsure := ", ".join(decision["not_passed"]):
            said += f" These did not pass either: {unsure}."
        cases.append(Case("audit", "--fail-on", "failed" if failed else "passed", said))
    causes = [finding.message for finding in result.findings if finding.code == "incomplete"]
    if causes and outcome_of(cases) != "error":
        cases.append(Case(result.command, "the run is complete", "error", causes[0]))
    return cases
