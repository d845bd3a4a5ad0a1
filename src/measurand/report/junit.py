"""A build's verdicts and items as JUnit XML, in the form that Jenkins, GitLab and GitHub read."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree as Xml

from measurand.core.cases import Case, CaseItem, Outcome, outcome_of
from measurand.report.text import spelled_out

MOST_LISTED = 100
_TAGS = {"failed": "failure", "error": "error"}
# Beside the control codes, XML 1.0 has no way to write these.
_NOT_XML = re.compile(r"[\ud800-\udfff\ufffe\uffff]")


def as_junit(cases: Sequence[Case], items: Iterable[tuple[CaseItem, Outcome]]) -> str:
    """A wrong item is a failure only if a case fails by it, and is otherwise marked as skipped."""
    suites: dict[str, list[Xml.Element]] = {}
    for case in cases:
        lines = [case.message, *(f"{x.item}: {x.reason}" for x in case.items[:MOST_LISTED])]
        tag, text = _TAGS.get(case.outcome), "\n".join(lines)
        suites.setdefault(case.suite, []).append(_case(case.name, tag, case.message, text))
    blamed = {_key(x): x for case in cases if case.outcome == "failed" for x in case.items}
    outcomes = {_key(item): (item, outcome) for item, outcome in items}
    for key, item in blamed.items():
        if outcomes.get(key, (item, "failed"))[1] != "error":
            outcomes[key] = item, "failed"
    is_incomplete = outcome_of(cases) == "error"
    for key, (item, outcome) in outcomes.items():
        tag = _TAGS.get(outcome)
        if tag and not (is_incomplete if outcome == "error" else key in blamed):
            tag = "skipped"
        said = f"Fails no verdict: {item.reason}" if tag == "skipped" else item.reason
        suite = " on ".join(filter(None, [item.model, item.task])) or "items"
        suites.setdefault(suite, []).append(_case(item.item, tag, said, said))
    everything = [case for members in suites.values() for case in members]
    root = Xml.Element("testsuites", name="measurand", attrib=_counts(everything))
    # The schema of Jenkins's xUnit plug-in allows no count of skipped cases on the root.
    del root.attrib["skipped"]
    for name, members in suites.items():
        suite_element = Xml.SubElement(root, "testsuite", _counts(members), name=_text(name))
        for member in members:
            member.set("classname", _text(name))
            suite_element.append(member)
    Xml.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{Xml.tostring(root, encoding="unicode")}\n'


def _key(item: CaseItem) -> tuple[str, str, str]:
    return item.model, item.task, item.item


def _case(name: str, tag: str | None, message: str, text: str) -> Xml.Element:
    case = Xml.Element("testcase", name=_text(name))
    if tag:
        Xml.SubElement(case, tag, message=_text(message)).text = _text(text)
    elif text:
        Xml.SubElement(case, "system-out").text = _text(text)
    return case


def _counts(cases: Sequence[Xml.Element]) -> dict[str, str]:
    tags = Counter(child.tag for case in cases for child in case)
    counts = {"failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    return {name: str(count) for name, count in {"tests": len(cases), **counts}.items()}


def _text(text: str) -> str:
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], spelled_out(text))
