"""Open whatever a user gave as a model, and refuse the settings that do not apply to it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any

from measurand.backends.cluster.backend import ClusterBackend
from measurand.backends.endpoint.backend import EndpointBackend
from measurand.backends.endpoint.file import read_endpoint
from measurand.backends.endpoint.names import endpoint_path
from measurand.backends.endpoint.service import find_service
from measurand.backends.function.backend import FunctionBackend
from measurand.backends.function.names import import_function
from measurand.backends.kinds import ModelKind, kind_of, plugin_for
from measurand.backends.local.backend import LocalBackend, local_options
from measurand.backends.local.checkpoint import has_weights_on_disk
from measurand.backends.protocol import Backend
from measurand.backends.served.address import APIS, api_of, find_address, prefix_of
from measurand.backends.served.backend import ServedBackend
from measurand.backends.served.line import Allowance
from measurand.core.errors import UsageError
from measurand.core.plugins import about, load
from measurand.core.records import Finding
from measurand.core.settings import Settings, as_given, flag, panel
from measurand.report.progress import progress_bar
from measurand.runs.cache import open_cache
from measurand.runs.endpoints import EndpointRunner
from measurand.runs.runner import Runner

# The back end of a name such as openai:NAME.
PREFIXES: dict[str, Callable[[str, Settings, Allowance], Backend]] = {
    **dict.fromkeys(APIS, ServedBackend),
}
# Those of a server's settings that say which model it is, and not how hard it is pressed.
_IDENTITY = ("base_url", "api_key_env", "http_header", "model_version", "extra_body")
# Those of a server's settings that other kinds of model follow too.
_ALSO_FOLLOWED = {
    ModelKind.FUNCTION: ("model_version", "concurrency", "max_requests", "timeout"),
    ModelKind.LOADED: ("model_version",),
    ModelKind.ENDPOINT: ("model_version", "concurrency", "max_requests", "timeout", "retries"),
}
_IN_WORDS = {
    ModelKind.SERVED: "is behind a server",
    ModelKind.FUNCTION: "is a function",
    ModelKind.ENDPOINT: "is an endpoint",
    ModelKind.LOADED: "is already loaded, and runs where and as it is",
}


def open_backend(
    model: object,
    settings: Settings,
    allowance: Allowance | None = None,
    *,
    may_import: bool = False,
    may_download: bool = True,
) -> Backend:
    """`may_import` says that the user gave this name, and no file or manifest did.

    Without `may_download`, a model whose weights are not on disk can be described and not asked.
    """
    if isinstance(model, Backend):
        return model
    allowance = allowance or Allowance(settings.max_requests)
    if isinstance(model, str):
        allowance = allowance.given_as(model)
    if backend := PREFIXES.get(prefix_of(model)):
        return backend(str(model), settings, allowance)
    match _kind(model):
        case ModelKind.FUNCTION if callable(model):
            return FunctionBackend(model, settings, allowance)
        case ModelKind.FUNCTION:
            function = _imported(str(model), may_import=may_import)
            return FunctionBackend(function, settings, allowance, name=str(model))
        case ModelKind.LOADED:
            from measurand.backends.local.loaded import LoadedBackend

            return LoadedBackend(model, settings)
        case ModelKind.ENDPOINT if path := endpoint_path(model):
            return EndpointBackend(path, settings, allowance, is_trusted=may_import)
        case ModelKind.PLUGIN:
            return _open_plugin(str(model), settings)
    if not (may_download or has_weights_on_disk(str(model))):
        return LocalBackend(str(model), with_weights=False, **local_options(settings))
    if settings.ray:
        return ClusterBackend(str(model), settings)
    return LocalBackend(str(model), **local_options(settings))


def _kind(model: object) -> ModelKind:
    # Whatever else is in PREFIXES counts as a back end that was given ready-made.
    if prefix_of(model) in PREFIXES and not api_of(model):
        return ModelKind.BACKEND
    return kind_of(model)


def _imported(name: str, *, may_import: bool) -> Callable[..., object]:
    if not may_import:
        raise UsageError(
            f"{name} is a Python function, and a stored name never causes an import. If you trust "
            "it, give it again yourself, with the flag that named it: -m, --judge, --extractor or "
            "--matcher."
        )
    function = import_function(name)
    if not callable(function) or kind_of(function) != ModelKind.FUNCTION:
        raise UsageError(
            f"{name} is of type {type(function).__name__}. Name a function that takes a list of "
            "messages and returns text."
        )
    return function


def _open_plugin(name: str, settings: Settings) -> Backend:
    point = plugin_for(name)
    assert point is not None
    backend_class = load(point, object)
    if not (isinstance(backend_class, type) and issubclass(backend_class, Backend)):
        raise UsageError(f"{about(point)} must be a subclass of measurand.extend.Backend.")
    build: Callable[..., Backend] = backend_class
    backend = build(name.partition(":")[2], settings)
    for attribute in ("name", "fingerprint", "has_chat_template"):
        if not hasattr(backend, attribute):
            raise UsageError(f"{about(point)} must set its {attribute}.")
    return backend


def open_helper(
    name: object,
    model: object,
    settings: Settings,
    allowance: Allowance,
    *,
    may_import: bool = False,
) -> Backend:
    """An extractor, matcher or judge."""
    shared = helper_settings(name, model, settings)
    is_dry = allowance.most == 0
    helper = open_backend(name, shared, allowance, may_import=may_import, may_download=not is_dry)
    # A server is first called for this, so a wrong name or key shows before the model has run.
    _ = helper.has_chat_template
    return helper


def helper_settings(name: object, model: object, settings: Settings) -> Settings:
    """The server's flags are a helper's own, unless they are about `model`."""
    names = {"device", "dtype", "trust_remote_code", "cache", *panel("Server")}
    if api := api_of(model):
        same_vendor = (helper_api := api_of(name)) and helper_api.package == api.package
        names -= {"extra_body"} if same_vendor else set(_IDENTITY)
    elif model is not None and _kind(model) in _ALSO_FOLLOWED:
        names.remove("model_version")
    return Settings(**{name: getattr(settings, name) for name in names})


def for_other_kinds(model: object, helpers: Sequence[object]) -> set[str]:
    """The settings of a server or of a local model that neither it nor a helper would follow."""
    kind, others = _kind(model), set(map(_kind, helpers))
    return {*_idle_server_settings({kind, *others}), *_idle_local_settings(kind, others)}


def _idle_server_settings(kinds: set[ModelKind | None]) -> list[str]:
    # A plugin is handed every setting, and knows best which it follows.
    if kinds & {ModelKind.SERVED, ModelKind.PLUGIN}:
        return []
    followed = {name for kind, names in _ALSO_FOLLOWED.items() if kind in kinds for name in names}
    return [name for name in panel("Server") if name not in followed]


def _idle_local_settings(kind: ModelKind | None, helpers: set[ModelKind]) -> list[str]:
    if kind not in _IN_WORDS:
        return []
    local = ["ray", "replicas", "gpus_per_replica"]
    if kind != ModelKind.LOADED:
        local = ["window", "engine", *local]
    if helpers <= _IN_WORDS.keys():
        local += ["device", "dtype", "trust_remote_code"]
    return local


def check_flags(model: object, settings: Settings, judges: Sequence[object] = ()) -> None:
    """Refuse a setting that would silently do nothing. With no `model`, only helpers are asked."""
    given = settings.model_dump(exclude_defaults=True)
    kind = None if model is None else _kind(model)
    readers = as_given(settings.extractor), as_given(settings.matcher), as_given(settings.judge)
    helpers = {_kind(helper) for helper in (*readers, *judges) if helper is not None}
    if kind == ModelKind.FUNCTION:
        _check_function_flags(given)
    elif kind != ModelKind.ENDPOINT and settings.repeats > 1 and not settings.temperature:
        raise UsageError("--repeats needs sampling. Set --temperature above 0.")
    _check_server_flags(given, {kind, *helpers})
    vendors = {api.package for x in (*readers, *judges) if (api := api_of(x))}
    if settings.http_header and len(vendors) > 1 and not (settings.base_url or api_of(model)):
        raise UsageError(
            "--http-header would go to two vendors' servers. Take the judges, the extractor "
            "and the matcher from one."
        )
    if kind and (unused := [x for x in _idle_local_settings(kind, helpers) if x in given]):
        subject = model if isinstance(model, str) else "this one"
        raise UsageError(
            f"{flag(unused[0])} is for local models that are given by name, and {subject} "
            f"{_IN_WORDS[kind]}."
        )


def check_keys(model: object, settings: Settings, judges: Sequence[object]) -> None:
    """That the variables are set which its servers need. A dry run does not read them."""
    for name in (model, settings.extractor, settings.matcher, settings.judge, *judges):
        if api_of(name):
            own = settings if name is model else helper_settings(name, model, settings)
            address = find_address(str(name), own.base_url, own.api_key_env, own.http_header)
            address.key()
            address.sent_headers()
        elif path := endpoint_path(name):
            find_service(path, read_endpoint(path), will_send=True)


def _check_function_flags(given: Mapping[str, object]) -> None:
    for name in ("temperature", "top_p", "max_tokens", "prefill", "thinking", "template_arg"):
        if name in given:
            advice = " --repeats calls it several times as it is." if name == "temperature" else ""
            raise UsageError(
                f"{flag(name)} cannot reach a function, which is given only the messages. "
                f"Set it inside the function.{advice}"
            )
    if given.get("chat") is False:
        raise UsageError("A function is always given messages. Leave --no-chat out.")


def _check_server_flags(given: Mapping[str, object], kinds: set[ModelKind | None]) -> None:
    for name in _idle_server_settings(kinds):
        if name not in given:
            continue
        if ModelKind.ENDPOINT in kinds:
            raise UsageError(
                f"{flag(name)} does not reach an endpoint. Its file gives the URL, the headers "
                "and the body."
            )
        if name == "retries" and ModelKind.FUNCTION in kinds:
            if given[name] == 0:
                continue
            raise UsageError(
                "--retries is for a model behind a server. A function may have side effects, so "
                "it is called once a prompt. Retry inside it."
            )
        raise UsageError(
            f"{flag(name)} is for a model behind a server. Name it as openai:NAME, which "
            "covers vLLM, SGLang, llama-server and Ollama, or as anthropic:NAME."
        )


@contextmanager
def running(backend: Backend, settings: Settings) -> Iterator[Runner]:
    with (
        closing(backend),
        open_cache() if settings.cache and backend.cacheable else nullcontext() as cache,
        progress_bar() as progress,
    ):
        options = cache, progress, settings.max_tokens, settings.stop_early
        if isinstance(backend, EndpointBackend):
            yield EndpointRunner(backend, *options)
        else:
            yield Runner(backend, *options)


def running_helper(backend: Backend, settings: Settings) -> AbstractContextManager[Runner]:
    """--max-tokens is for the model under test, and must not cut a judge's thought short."""
    return running(backend, settings.model_copy(update={"max_tokens": None}))


def described(backend: Backend) -> dict[str, Any]:
    """For a manifest."""
    return {"name": backend.name, "fingerprint": backend.fingerprint, **backend.describe()}


def cautions(backend: Backend, **by: str) -> list[Finding]:
    return [Finding(code, "warn", by, said) for code, said in backend.cautions().items()]


def uses_chat(model: str, settings: Settings, *, has_template: bool) -> bool:
    if settings.chat and not has_template:
        raise UsageError(f"{model} has no chat template. Leave --chat out.")
    chat = has_template and settings.chat is not False
    if not chat and (settings.template_arg or settings.thinking not in (None, "off")):
        given = "--template-arg" if settings.template_arg else f"--thinking {settings.thinking}"
        cause = "--no-chat leaves it out" if has_template else f"{model} has none"
        raise UsageError(f"{given} works through the chat template, and {cause}.")
    return chat
