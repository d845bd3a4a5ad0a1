"""Start Ray or join it, and see what it has room for."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from measurand.core.errors import BackendError, UsageError

LOCAL = "local"


@contextmanager
def kept_to_this_machine() -> Iterator[None]:
    """A Ray that is started in here stays on loopback, and contacts nobody."""
    private = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # This process asks cloud metadata services where it is, even with the dashboard and the
        # statistics off, and no setting stops it.
        patch("ray._private.node.Node.start_api_server"),
        # Last, so that importing Ray does not fix these for the rest of the process.
        patch.dict(os.environ, private),
    ):
        yield


def connect(address: str) -> bool:
    """False if this process had joined a cluster already, which is then the one used."""
    if address == LOCAL:
        with kept_to_this_machine():
            return _init(address, include_dashboard=False)
    return _init(address)


def _init(address: str, **options: Any) -> bool:
    import ray

    if ray.is_initialized():
        return False
    try:
        ray.init(address, logging_level="error", log_to_driver=False, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise BackendError(f"Cannot use Ray at {address}: {error}") from error
    return True


@dataclass(frozen=True)
class Layout:
    """The number of replicas, and what each one reserves."""

    replicas: int
    cpus: int
    gpus: float


def cluster_has_gpus() -> bool:
    return any(node.get("GPU") for node in _nodes())


def find_layout(gpus: float, replicas: int | None) -> Layout:
    nodes = [node for node in _nodes() if node.get("CPU", 0) >= 1 and node.get("GPU", 0) >= gpus]
    if not nodes:
        unit = "GPUs" if gpus > 1 else "GPU"
        need = f"{gpus:g} {unit}. Lower --gpus-per-replica" if gpus else "a CPU"
        raise UsageError(f"No node of this Ray cluster has {need}.")
    room = sum(int(min(n["CPU"], n["GPU"] / gpus + 1e-9) if gpus else n["CPU"]) for n in nodes)
    if replicas and replicas > room:
        raise UsageError(f"This Ray cluster has room for {room} replicas. Lower --replicas.")
    if gpus:
        return Layout(replicas or room, 1, gpus)
    replicas = replicas or len(nodes)
    smallest = int(min(node["CPU"] for node in nodes))
    return Layout(replicas, max(1, smallest // math.ceil(replicas / len(nodes))), 0)


def _nodes() -> list[dict[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
