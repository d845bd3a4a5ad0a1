import errno
import gzip
import random
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import UsageError
from measurand.backends.protocol import Distribution
from measurand.files import tables
from measurand.runs import folder
from measurand.runs.cache import open_cache
from measurand.studies.health.duplicates import near_pairs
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


@pytest.mark.parametrize("nested", [False, True])
def test_a_tiny_parquet_file_that_expands_is_refused(nested):
    cell = ["x" * 2**20] if nested else "x" * 2**20
    pl.DataFrame({"question": [cell]})[[0] * 1100].write_parquet("a.parquet")
    assert Path("a.parquet").stat().st_size < 10**6
    with pytest.raises(UsageError, match="which is the limit"):
        measurand.health("a.parquet")


def test_a_gzip_file_is_refused_before_it_is_held(monkeypatch):
    monkeypatch.setattr(tables, "MOST_BYTES", 2**25)
    Path("a.csv.gz").write_bytes(gzip.compress(b"q" * 2**26, 1))
    tracemalloc.start()
    with pytest.raises(UsageError, match="which is the limit"):
        tables.read_text(Path("a.csv.gz"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def test_a_write_that_fails_names_its_file(monkeypatch):
    def too_large(*_):
        raise OSError(errno.EFBIG, "File too large")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", too_large)
    with pytest.raises(OSError, match=r"File too large.*out.observations\.parquet"):
        measurand.run(questions(count=2), Fair(), out="out")


def test_only_our_own_files_are_moved():
    Path("own").mkdir()
    pl.read_csv(questions(count=4)).write_parquet("own/items.parquet")
    for limit in (2, 3):
        measurand.run("own/items.parquet", Fair(), out="own", limit=limit)
    assert [x.name for x in Path("own").rglob("items.*")] == ["items.parquet"]
    assert Path("own/items.parquet").exists()
    for name in ("manifest.json", "report.html"):
        (theirs := Path(name + "-folder", name)).parent.mkdir()
        theirs.write_text('{"id": "mine"}')
        with pytest.raises(UsageError, match=f"holds {name}"):
            measurand.run("own/items.parquet", Fair(), out=theirs.parent)
        assert list(theirs.parent.iterdir()) == [theirs]


@pytest.mark.parametrize(
    "damage", ["kind = 'Other'", "reply = '{'", "reply = x'ff'", "reply = '[1]'"]
)
def test_a_damaged_row_of_the_cache_is_a_miss(damage):
    first = measurand.run(questions(count=2), Fair())
    with open_cache() as cache, cache.database:
        assert cache.database.execute(f"UPDATE replies SET {damage}").rowcount
    assert measurand.run(questions(count=2), Fair()).estimates == first.estimates


def test_ctrl_c_during_start_up_gives_no_traceback():
    script = (
        "import sys, measurand.__main__ as m\n"
        "class Pressed:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'typer': raise KeyboardInterrupt\n"
        "sys.meta_path.insert(0, Pressed()); m.main()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_near_duplicates_are_all_found_among_many_of_one_template():
    rng = random.Random(0)
    sets = [set(rng.sample(range(24), 12)) for _ in range(900)]
    slowly = {
        later
        for later, own in enumerate(sets)
        if any(len(own & other) >= 0.8 * len(own | other) for other in sets[:later])
    }
    assert slowly and {later for later, _ in near_pairs(sets)} == slowly


def test_exact_ties_between_options_are_counted():
    class Even(Fair):
        cacheable = False

        def reply(self, request):
            return Distribution((-2.0,) * 4, "A")

    runs = [measurand.run(questions(count=3), x, readout="first-token") for x in (Even(), Fair())]
    assert [run.details["counts"][0]["tied"] for run in runs] == [3, 0]
