"""A file that format 2 wrote, with made-up votes. It must never be made again."""

import shutil
from pathlib import Path

import measurand
from measurand.runs.votes import Votes


def test_its_votes_hashes_and_marks_open_whole():
    path = Path(shutil.copy(Path(__file__).parent / "2/votes.sqlite", "."))
    assert measurand.arena_rate(path).details["votes"] == 3
    votes = Votes(path, create=True)
    table = votes.table()
    assert table.select("winner", "revised").rows()[1:] == [("tie", None), ("both_bad", 1)]
    assert table["text_a"].str.starts_with("t").all() and len(votes.ballots()) == 4
    assert votes.marks()["correct"].to_list() == ["right"]
