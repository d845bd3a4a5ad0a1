from pathlib import Path

import measurand


def levels(result):
    return {finding.code: finding.level for finding in result.findings}


def test_a_file_that_was_graded_against_a_task_is_graded_again():
    Path("items.csv").write_text("id,question,answer\na,2 + 2?,4\nb,3 + 3?,6\n")
    Path("rows.csv").write_text("id,response\na,4\nb,7\n")
    first = measurand.score("rows.csv", task="items.csv")
    assert levels(measurand.rerun(first)) == {
        "environment-changed": "pass",
        "not-reproduced": "pass",
    }
    Path("mended.csv").write_text("id,question,answer\na,2 + 2?,4\nb,3 + 4?,7\n")
    again = measurand.rerun(first, tasks="mended.csv")
    assert levels(again)["environment-changed"] == "warn"
    assert levels(again)["not-reproduced"] == "fail"
    assert again.estimate("accuracy_change").value == 0.5
