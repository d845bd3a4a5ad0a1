"""The local back end, spread over Ray. It has the same fingerprint, and so the same cache."""

from collections.abc import Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from measurand.backends.cluster.connection import LOCAL, cluster_has_gpus, connect, find_layout
from measurand.backends.cluster.shards import shards
from measurand.backends.local.backend import LocalBackend, local_options
from measurand.backends.local.devices import best_device
from measurand.backends.protocol import Backend, Batch, Lack, Request
from measurand.core.errors import UsageError, require_extra
from measurand.core.settings import Settings
from measurand.core.version import __version__

if TYPE_CHECKING:
    from measurand.backends.cluster.pool import Pool


class ClusterBackend(Backend):
    """This process finds and hashes the model's files, and never loads them."""

    shows_template = True

    def __init__(self, model: str, settings: Settings) -> None:
        require_extra("ray", "ray")
        assert settings.ray is not None
        self.address, self.replicas = settings.ray, settings.replicas
        self._pool: Pool | None = None
        self._connected = False
        self.gpus = self._gpus_per_replica(settings)
        self._options: dict[str, Any] = local_options(settings) | {
            "device": "cuda" if self.gpus else "cpu",
            "split": self.gpus > 1,
        }
        self.local = LocalBackend(model, **self._options)
        self.name, self.fingerprint = self.local.name, self.local.fingerprint
        self.has_chat_template = self.local.has_chat_template

    def _gpus_per_replica(self, settings: Settings) -> float:
        device, gpus = settings.device, settings.gpus_per_replica
        if device not in (None, "cpu", "cuda"):
            raise UsageError(
                "With --ray, --device is cpu or cuda: Ray chooses each replica's GPUs. "
                "--gpus-per-replica spreads a replica over several."
            )
        if device and gpus is not None and bool(gpus) != (device == "cuda"):
            raise UsageError(f"--device {device} contradicts --gpus-per-replica {gpus:g}.")
        if gpus is not None:
            return gpus
        if device or self.address == LOCAL:
            return (device or best_device()) == "cuda"
        self._connected = connect(self.address)
        try:
            return cluster_has_gpus()
        finally:
            self.close()

    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        self.refuse_what_it_lacks(requests)
        self._connected |= connect(self.address)
        from measurand.backends.cluster.pool import Pool

        if self._pool is None:
            checkpoint = self.local.checkpoint
            model = str(checkpoint.folder.resolve())
            if checkpoint.revision:
                model = f"{self.name.partition('@')[0]}@{checkpoint.revision}"
            layout = find_layout(float(self.gpus), self.replicas)
            self._pool = Pool(layout, (model, self._options, self.fingerprint, __version__))
        cut = shards(requests)
        for number, replies in self._pool.run([[requests[i] for i in shard] for shard in cut]):
            yield list(zip(cut[number], replies, strict=True))

    def describe(self) -> Mapping[str, Any]:
        return self.local.describe()

    def fingerprint_for(self, request: Request) -> str:
        return self.local.fingerprint_for(request)

    def lacks(self, request: Request) -> Lack | None:
        return self.local.lacks(request)

    def why_no_tools(self) -> str:
        return self.local.why_no_tools()

    def thinks(self, request: Request) -> bool:
        return self.local.thinks(request)

    def cautions(self) -> Mapping[str, str]:
        return self.local.cautions()

    def activity(self) -> Mapping[str, Any]:
        if self._pool is None:
            return {}
        done = list(self._pool.activities.values())
        tokens = [activity["tokens_computed"] for activity in done]
        return {
            "tokens_computed": sum(tokens),
            "tokens_by_replica": tokens,
            "workers_lost": self._pool.lost,
            "window": next((activity["window"] for activity in done), None),
            "plain_path": next(
                (activity["plain_path"] for activity in done if activity["plain_path"]), None
            ),
        }

    def release(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def close(self) -> None:
        self.release()
        if self._connected:
            import ray

            ray.shutdown()
            self._connected = False
