"""The local back end on a real Ray of two nodes, on loopback."""

import json
import os
import shutil
from itertools import pairwise

import polars as pl
import psutil
import pytest
import ray
from ray.cluster_utils import Cluster
from typer.testing import CliRunner

import measurand
from measurand.backends.cluster import connection
from measurand.backends.cluster.backend import ClusterBackend
from measurand.backends.cluster.connection import Layout, find_layout, kept_to_this_machine
from measurand.backends.cluster.shards import shards
from measurand.backends.protocol import Score
from measurand.cli import app
from measurand.core.settings import Settings
from measurand.session.models import open_backend
from tests import tiny
from tests.fakes import questions

pytestmark = pytest.mark.slow
OPTIONS = {"readout": "first-token,text,likelihood", "max_tokens": 6, "temperature": 0.8}


def test_shards_hold_every_request_once_and_keep_each_prefix_whole():
    requests = [
        Score(f"Subject {subject}: {'shots ' * 20} item {item}", f" option {option}")
        for option in range(4)
        for item in range(13)
        for subject in range(40)
    ]
    cut = shards(requests)
    assert sorted(index for shard in cut for index in shard) == list(range(len(requests)))
    subjects = [{requests[index].context.partition(":")[0] for index in shard} for shard in cut]
    assert len(cut) > 20 and all(a.isdisjoint(b) for a, b in pairwise(subjects))


@pytest.mark.parametrize(
    ("gpus", "replicas", "expected"),
    [
        (1, None, Layout(11, 1, 1)),
        (2, None, Layout(5, 1, 2)),
        (4, None, Layout(2, 1, 4)),
        (0.5, None, Layout(22, 1, 0.5)),
        (0, None, Layout(3, 16, 0)),
        (0, 6, Layout(6, 8, 0)),
        (16, None, "No node"),
        (1, 12, "room for 11"),
    ],
)
def test_replicas_fill_the_gpus_or_share_the_cpus(gpus, replicas, expected, monkeypatch):
    nodes = [{"CPU": 32, "GPU": 8}, {"CPU": 16, "GPU": 3}, {"CPU": 16}, {}]
    monkeypatch.setattr(connection, "_nodes", lambda: nodes)
    if isinstance(expected, Layout):
        assert find_layout(gpus, replicas) == expected
    else:
        with pytest.raises(measurand.UsageError, match=expected):
            find_layout(gpus, replicas)


def test_local_starts_a_ray_of_its_own_and_leaves_nothing_running(tiny_llama):
    before = set(psutil.Process().children(recursive=True))
    flags = "--ray", "local", "--device", "cpu", "--readout", "first-token", "--json"
    done = CliRunner().invoke(app, ["run", questions(count=4), "-m", tiny_llama, *flags])
    assert done.exit_code == 0 and json.loads(done.stdout)["details"]["work"]["tokens_by_replica"]
    started = set(psutil.Process().children(recursive=True)) - before
    assert not ray.is_initialized() and not psutil.wait_procs(started, timeout=20)[1]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with kept_to_this_machine(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEASURAND_CACHE", str(tmp_path_factory.mktemp("workers")))
        cluster = Cluster()
        for _ in range(2):
            cluster.add_node(num_cpus=1, num_gpus=0, object_store_memory=80 * 2**20)
        yield cluster.address
        cluster.shutdown()


def observed(result):
    return pl.read_parquet(result.run / "observations.parquet")


def assert_alike(ours, theirs):
    assert ours.drop("logprobs", "label_mass").equals(theirs.drop("logprobs", "label_mass"))
    gaps = ours["logprobs"].drop_nulls().explode() - theirs["logprobs"].drop_nulls().explode()
    assert gaps.abs().max() < 1e-4


def interrupting(monkeypatch, act):
    """Call `act` with the back end, each time that a shard has been stored."""
    answer = ClusterBackend.answer

    def answer_and_act(backend, requests):
        for batch in answer(backend, requests):
            yield batch
            act(backend)

    monkeypatch.setattr(ClusterBackend, "answer", answer_and_act)


def test_two_workers_give_one_workers_result_even_if_one_is_killed(
    address, tiny_llama, monkeypatch
):
    file, options = questions(count=60), {**OPTIONS, "cache": False}
    alone = measurand.run(file, tiny_llama, **options)
    one = measurand.run(file, tiny_llama, ray=address, replicas=1, **options)
    assert_alike(observed(one), observed(alone))
    killed = []

    def kill_a_worker(backend):
        # The one that has just finished, which is about to be given the next shard.
        if not killed:
            actor = backend._pool._idle[-1]
            killed.append(psutil.Process(ray.get(actor.__ray_call__.remote(lambda _: os.getpid()))))
            killed[0].kill()

    interrupting(monkeypatch, kill_a_worker)
    two = measurand.run(file, tiny_llama, ray=address, **options)
    assert two.details["work"]["workers_lost"] == 1
    assert len(two.details["work"]["tokens_by_replica"]) > 1
    assert observed(two).equals(observed(one)) and two.estimates == one.estimates


def test_a_run_resumes_with_another_number_of_workers(address, tiny_llama, monkeypatch):
    def stop(backend):
        raise KeyboardInterrupt

    file = questions(count=40)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupting(patch, stop)
        measurand.run(file, tiny_llama, ray=address, **OPTIONS)
    resumed = measurand.run(file, tiny_llama, ray=address, replicas=1, **OPTIONS)
    assert 0 < resumed.details["work"]["cache_hits"] < resumed.details["work"]["requests"]
    assert_alike(
        observed(resumed), observed(measurand.run(file, tiny_llama, cache=False, **OPTIONS))
    )
    without = measurand.run(file, tiny_llama, **OPTIONS).details["work"]
    assert without["cache_hits"] == without["requests"]


def test_a_worker_thinks_as_it_is_told(address, tmp_path):
    template = tiny.TEMPLATE + "{{ '<think>' if enable_thinking else '<think></think>' }}"
    asked = questions(count=2), tiny.save(tmp_path / "model", template=template)
    options = {"thinking": "on", "max_tokens": 6, "cache": False, "stop_early": False}
    spread = observed(measurand.run(*asked, ray=address, replicas=1, **options))
    assert spread["reasoning"].count() == spread.height
    assert spread.equals(observed(measurand.run(*asked, **options)))


def test_a_worker_with_other_weights_is_refused(address, tiny_llama, tmp_path):
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    backend = open_backend(folder, Settings(ray=address))
    tiny.save(folder, seed=1)
    with pytest.raises(measurand.UsageError, match="differ from those on this machine"):
        measurand.run(questions(count=2), backend)
