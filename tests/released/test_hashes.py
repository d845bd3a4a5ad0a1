"""Each stored hash is as commit 78af239 made it, so no cache or frozen protocol is lost.

test_commands.py holds the rest: a frozen gate's hashes, a judge's prompt ids and fences, the hashes
in manifests, and the seeds of samples.
"""

import json
import os
from pathlib import Path

import pytest

from tests.released import hashes, internals, stored
from tests.released.fakes import Hosted
from tests.servers import Server

RELEASED = stored.recorded("hashes")


@pytest.fixture(autouse=True)
def cache_folder(isolated):
    Path(os.environ["MEASURAND_CACHE"]).mkdir()


@pytest.mark.parametrize("kind", hashes.KINDS)
def test_what_is_stored_is_unchanged(kind):
    assert hashes.KINDS[kind]() == RELEASED[kind]


def test_each_kind_of_stored_reply_is_read():
    rows = [(name.encode(), *row) for name, row in RELEASED["stored replies"].items()]
    with hashes.database("replies") as replies, replies:
        replies.execute(
            "CREATE TABLE replies (key BLOB PRIMARY KEY, kind TEXT NOT NULL, reply TEXT NOT NULL) "
            "WITHOUT ROWID"
        )
        replies.executemany("INSERT INTO replies VALUES (?, ?, ?)", rows)
    with internals.open_cache() as cache:
        found = cache.get([name.encode() for name in hashes.REPLIES])
    assert found == list(hashes.REPLIES.values())


def test_only_the_probes_that_a_thought_may_have_misled_are_sent_again(no_charts):
    with Server("vllm", Hosted()) as server:
        key = internals.fingerprint(server.name, base_url=server.url)
        rows = [(key, name, json.dumps(outcome)) for name, outcome in RELEASED["probes"].items()]
        with hashes.database("probes") as probes, probes:
            probes.execute(
                "CREATE TABLE IF NOT EXISTS probes (server TEXT, name TEXT, outcome TEXT, "
                "PRIMARY KEY (server, name))"
            )
            probes.executemany("INSERT INTO probes VALUES (?, ?, ?)", rows)
        hashes.run_on_mock(server)
        probed, sent = [x for x in server.log if "Question 1?" not in str(x)], len(server.log)
        hashes.run_on_mock(server)
    assert probed and all("messages" in body for body in probed) and len(server.log) == sent
