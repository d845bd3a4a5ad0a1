"""Each command gives what commit 78af239 gave. It may give more, and word its messages anew."""

import csv
import io
import json
import os
from pathlib import Path

import polars as pl
import pytest
import yaml

from measurand.backends.served.dialects import QUESTION
from tests.released import hashes, stored
from tests.released.cases import CASES
from tests.released.comparing import comparable, differences, hashes_in, table_differences

pytestmark = [pytest.mark.usefixtures("no_charts"), pytest.mark.slow]
# A case of each command that asks a model and reads the cache, and of each kind of request.
CACHED = (
    *("run-choice", "run-likelihood", "run-repeats", "run-perplexity", "run-extractor"),
    *("run-judged", "run-local", "audit-on-request", "demo", "gate-run-number", "gate-run-probe"),
    *("gate-confirm", "judge-pairwise", "survey-respondents", "personality", "risk-number"),
    "health-model",
)


def file_differences(name, released, *, served):
    path = Path(name)
    if path.name == "result.json":
        # What was printed is held to the release, and this to what was printed.
        return []
    if path.name == "manifest.json":
        gone = hashes_in(json.loads(released)) - hashes_in(json.loads(path.read_bytes()))
        # A mock server's fingerprint depends on its port.
        return [f"{name} lacks {x}" for x in gone if not (served and x[0] == "fingerprint")]
    if path.suffix == ".parquet":
        return table_differences(pl.read_parquet(released), pl.read_parquet(path), name)
    return differences(parsed(path.suffix, released), parsed(path.suffix, path.read_bytes()))


def parsed(suffix, content):
    text = content.decode("utf-8-sig")
    if suffix == ".csv":
        rows = csv.DictReader(io.StringIO(text, newline=""))
        return [{name: number_or_text(cell) for name, cell in row.items()} for row in rows]
    if suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    return yaml.safe_load(text) if suffix == ".yaml" else json.loads(text)


def number_or_text(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def leave_out_added_probes(now, released):
    """Probes may be added. The run's own requests may not."""
    added = [x for x in now["sent"] if x not in released["sent"] and QUESTION in json.dumps(x)]
    if added:
        now["sent"] = [body for body in now["sent"] if body not in added]
        now["result"]["details"]["work"]["requests_sent"] -= len(added)


def without_warnings_of_luck(result):
    """A correction: the release warned of a bias where answers flipped in no direction."""
    if result is None:
        return None
    kept = [x for x in result["findings"] if "No lean is clear" not in x["message"]]
    return result | {"findings": kept}


def cached_replies():
    if not Path(os.environ["MEASURAND_CACHE"], "replies-v1.sqlite").exists():
        return set()
    with hashes.database("replies") as replies:
        return set(replies.execute("SELECT key, kind, reply FROM replies"))


@pytest.fixture(scope="module")
def released_replies(tmp_path_factory):
    stored.unpack("cache", folder := tmp_path_factory.mktemp("released"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEASURAND_CACHE", str(folder))
        return cached_replies()


@pytest.mark.parametrize("name", CASES)
def test_a_command_gives_what_it_gave(name, asked, released_replies):
    case, released = CASES[name], stored.printed(name)
    stored.restore(*case.after)
    now = stored.run_case(name)
    assert now["status"] == released["status"], now["stderr"]
    if case.server:
        leave_out_added_probes(now, released)
    expected = without_warnings_of_luck(released["result"])
    found = differences(comparable(expected), comparable(now["result"]))
    assert not found, "\n".join(found[:20])

    assert [path for path in released["files"] if not Path(path).is_file()] == []
    for path, content in stored.files_under(f"written/{name}").items():
        found += file_differences(path, content, served=bool(case.server))
    assert not found, "\n".join(found[:20])
    if any(path.endswith("result.json") for path in released["files"]) and not case.server:
        assert json.loads(Path(now["result"]["run"], "result.json").read_bytes()) == now["result"]

    if case.server:
        # The bodies hold the seed of each sample.
        sent = [
            sorted(json.dumps(x, sort_keys=True) for x in run["sent"]) for run in (released, now)
        ]
        assert sent[1] == sent[0]
    else:
        released_fields = {(key, kind): json.loads(x) for key, kind, x in released_replies}
        for key, kind, reply in cached_replies():
            assert (key, kind) in released_fields, f"the release's cache lacks {reply}"
            # A reply may gain fields.
            assert released_fields[key, kind].items() <= json.loads(reply).items()


@pytest.mark.parametrize("name", CACHED)
def test_a_cache_of_the_release_is_all_hits(name, asked):
    stored.restore(*CASES[name].after)
    stored.unpack("cache", os.environ["MEASURAND_CACHE"])
    before, released, now = cached_replies(), stored.printed(name), stored.run_case(name)
    assert asked == [] and cached_replies() == before
    assert now["status"] == released["status"], now["stderr"]
    expected, actual = comparable(released["result"]), comparable(now["result"])
    assert differences(expected["estimates"], actual["estimates"]) == []
    if "requests" in expected["details"].get("work", ()):
        work = actual["details"]["work"]
        assert work["cache_hits"] == work["requests"] > 0
