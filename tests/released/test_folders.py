"""The folders that commit 78af239 wrote can still be shown."""

import html
import json
from pathlib import Path

import pytest

import measurand
from tests.released import stored
from tests.released.cases import CASES
from tests.released.comparing import differences

FOLDERS = {
    name: str(Path(path).parent)
    for name in CASES
    for path in stored.printed(name)["files"]
    if path.endswith("manifest.json")
}
# Charts are slow, so they are drawn for one folder of each command that has them.
WITH_CHARTS = (
    *("run-choice", "audit-order", "compare-two", "gate-run-lucky", "judge-saved", "arena-rate"),
    *("debias", "survey-respondents", "personality-saved", "risk-number", "calibration", "rank"),
    "health-corpus",
)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_of_the_release_is_rendered(name, request):
    if name not in WITH_CHARTS:
        request.getfixturevalue("no_charts")
    stored.restore(name)
    folder = Path(FOLDERS[name])
    released = json.loads((folder / "result.json").read_bytes())
    result = measurand.write_report(folder, out="page.html").to_dict()
    for part in ("estimates", "findings"):
        assert differences(released[part], result[part]) == []
    page = html.unescape(Path("page.html").read_text(encoding="utf-8"))
    assert "</html>" in page
    for finding in released["findings"]:
        assert finding["code"] in page or finding["message"] in page
    assert name not in WITH_CHARTS or "<svg" in page


@pytest.mark.parametrize("name", ["gate-run-number", "gate-confirm-probe"])
@pytest.mark.usefixtures("no_charts")
def test_a_gates_record_is_scored_and_repeated_since_it_cannot_be_made_anew(name, asked):
    stored.restore(name)
    released = stored.printed(name)["result"]
    scored = measurand.score(released["run"]).to_dict()
    assert differences(released["estimates"], scored["estimates"]) == [] and not asked
    assert scored["details"]["decision"] == released["details"]["decision"]
    repeated = measurand.rerun(released["run"])
    assert asked and "model files" not in repeated.findings[0].message
    assert {x.level for x in repeated.findings if x.code == "not-reproduced"} == {"pass"}
