"""From a model's name to a back end, and to a runner that asks it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from measurand.backends.cluster.backend import ClusterBackend
from measurand.backends.local.backend import LocalBackend, local_options
from measurand.backends.protocol import Backend
from measurand.backends.served.address import APIS, api_of, prefix_of
from measurand.backends.served.backend import ServedBackend
from measurand.backends.served.line import Allowance
from measurand.core.errors import UsageError
from measurand.core.records import Finding
from measurand.core.settings import Settings, flag, panel
from measurand.report.progress import progress_bar
from measurand.runs.cache import open_cache
from measurand.runs.runner import Runner

# The back end of a name such as openai:gpt-4o.
PREFIXES: dict[str, Callable[[str, Settings, Allowance], Backend]] = {
    **dict.fromkeys(APIS, ServedBackend),
}
# Those of a server's settings that say which model it is, and not how hard it is pressed.
_IDENTITY = ("base_url", "api_key_env", "model_version", "extra_body")


def open_backend(
    model: object,
    settings: Settings,
    allowance: Allowance | None = None,
    *,
    may_import: bool = False,
) -> Backend:
    """`may_import` says that the user gave this name, and no file or manifest did."""
    if isinstance(model, Backend):
        return model
    if backend := PREFIXES.get(prefix_of(model)):
        return backend(str(model), settings, allowance or Allowance(settings.max_requests))
    if settings.ray:
        return ClusterBackend(str(model), settings)
    return LocalBackend(str(model), **local_options(settings))


def open_helper(name: str, model: object, settings: Settings, allowance: Allowance) -> Backend:
    """An extractor or a judge. The server's flags are its own, unless `model` is another kind's."""
    names = {"device", "dtype", "cache", *panel("Server")}
    if api_of(model):
        names -= {"extra_body"} if api_of(model) is api_of(name) else set(_IDENTITY)
    helper = open_backend(name, Settings(**settings.model_dump(include=names)), allowance)
    # A server is first called for this, so a wrong name or key shows before the model has run.
    _ = helper.has_chat_template
    return helper


def check_flags(model: object, settings: Settings, judges: Sequence[str] = ()) -> None:
    """Refuse a setting that would silently do nothing for this kind of model."""
    given = settings.model_dump(exclude_defaults=True)
    served = [bool(api_of(name)) for name in (model, settings.extractor, *judges) if name]
    if unused := [name for name in panel("Server") if name in given and not any(served)]:
        raise UsageError(
            f"{flag(unused[0])} is for a model behind a server. Name it as openai:NAME, which "
            "covers vLLM, SGLang, llama-server and Ollama, or as anthropic:NAME."
        )
    local = ["window", "engine", "ray", *(["device", "dtype"] if all(served) else [])]
    if api_of(model) and (unused := [name for name in local if name in given]):
        raise UsageError(f"{flag(unused[0])} is for local models, and {model} is behind a server.")


@contextmanager
def running(backend: Backend, settings: Settings) -> Iterator[Runner]:
    with (
        closing(backend),
        open_cache() if settings.cache and backend.cacheable else nullcontext() as cache,
        progress_bar() as progress,
    ):
        yield Runner(backend, cache, progress)


def described(backend: Backend) -> dict[str, Any]:
    """For a manifest."""
    return {"name": backend.name, "fingerprint": backend.fingerprint, **backend.describe()}


def cautions(backend: Backend, **by: str) -> list[Finding]:
    return [Finding(code, "warn", by, said) for code, said in backend.cautions().items()]


def uses_chat(model: str, settings: Settings, *, has_template: bool) -> bool:
    if settings.chat and not has_template:
        raise UsageError(f"{model} has no chat template. Leave --chat out.")
    return has_template and settings.chat is not False
