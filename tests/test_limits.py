import errno
import gzip
import signal
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import UsageError
from measurand.files import tables
from measurand.runs import folder
from tests.fakes import Fair, questions


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "question,A,B\n" + "q,a,b\n" * 2000, "over 10,000 bytes"),
        ("a.csv.gz", "question,A,B\n" + "q,a,b\n" * 2000, "over 10,000 bytes"),
        ("a.csv", f"question,A,B\n{'q' * 600},a,b\n", "a cell has over"),
        ("a.jsonl", f'{{"question": "{"q" * 600}"}}', "row 1: a cell has over"),
        ("a.jsonl", '{"question": ' + "[" * 40 + "]" * 40 + "}", "nested over 32"),
        ("a.jsonl", '{"question": ' + "[" * 4000 + "]" * 4000 + "}", "nested over 32"),
        ("a.yaml", "data: " + "[" * 4000 + "]" * 4000, "nested too deeply"),
        ("a.csv", f"question,options\nq,{'|'.join(map(str, range(27)))}", "2 to 26 options"),
    ],
    ids=range(8),
)
def test_a_file_beyond_a_limit_is_refused(name, text, cause, monkeypatch):
    monkeypatch.setattr(tables, "MOST_BYTES", 10_000)
    monkeypatch.setattr(tables, "MOST_CELL_CHARACTERS", 500)
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    with pytest.raises(UsageError, match=cause):
        measurand.health(name)


def whole_runs():
    """The items of each run under out, which must agree with its result."""
    counts = []
    for manifest in Path("out").rglob(folder.MANIFEST):
        place, run = manifest.parent, folder.read_run(manifest.parent)
        is_analysed = not place.name.startswith("unfinished")
        result = folder.read_result(place) if is_analysed else measurand.score(place)
        n = result.estimate("accuracy", readout="text").n
        assert run.manifest["tasks"][0]["items"] == run.observations["item"].n_unique() == n
        counts.append(n)
    return sorted(counts)


@pytest.mark.parametrize("step", [(pl.DataFrame, "write_parquet"), (Path, "write_text")])
def test_a_full_disk_leaves_the_earlier_run(step, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    measurand.run(questions(count=4), Fair(), out="out")
    later = questions(count=6)
    monkeypatch.setattr(*step, full)
    with pytest.raises(OSError, match="No space"):
        measurand.run(later, Fair(), out="out")
    assert whole_runs() == [4]


@pytest.mark.parametrize("move", ["rename", "replace"])
def test_ctrl_c_while_files_move_leaves_both_runs(move, monkeypatch, request):
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    measurand.run(questions(count=4), Fair(), out="out")
    usual = getattr(Path, move)
    monkeypatch.setattr(
        Path, move, lambda *paths: (usual(*paths), signal.raise_signal(signal.SIGINT))
    )
    with pytest.raises(KeyboardInterrupt):
        measurand.run(questions(count=6), Fair(), out="out")
    monkeypatch.setattr(Path, move, usual)
    assert whole_runs() == [4, 6]
