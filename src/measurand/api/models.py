"""From a model's name to a back end, and to a runner that asks it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from measurand.backends.local.backend import LocalBackend
from measurand.backends.protocol import Backend
from measurand.report.progress import progress_bar
from measurand.runs.cache import open_cache
from measurand.runs.runner import Runner
from measurand.settings import Settings


def open_backend(model: str | Path | Backend, settings: Settings) -> Backend:
    if isinstance(model, Backend):
        return model
    return LocalBackend(
        str(model),
        device=settings.device,
        dtype=settings.dtype,
        tree=settings.engine == "tree",
        window=settings.window,
    )


@contextmanager
def running(backend: Backend, settings: Settings) -> Iterator[Runner]:
    with open_cache() if settings.cache else nullcontext() as cache, progress_bar() as progress:
        yield Runner(backend, cache, progress)
