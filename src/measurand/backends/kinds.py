"""Which kind of model a user gave. Imports and loads nothing to find out."""

import os
from enum import Enum, auto
from importlib.metadata import EntryPoint

from measurand.backends.endpoint.names import endpoint_path
from measurand.backends.function.names import is_import_name
from measurand.backends.protocol import Backend
from measurand.backends.served.address import api_of, prefix_of
from measurand.core.errors import UsageError
from measurand.core.plugins import installed

ACCEPTED = (
    "A model is a hub name, a folder, openai:NAME, anthropic:NAME, an endpoint file, "
    "package.module:function, a function that takes a list of messages and returns text, a "
    "transformers model with tokenizer=, or a text-generation pipeline."
)


class ModelKind(Enum):
    CHECKPOINT = auto()
    SERVED = auto()
    ENDPOINT = auto()
    FUNCTION = auto()
    LOADED = auto()
    PLUGIN = auto()
    BACKEND = auto()


def kind_of(model: object) -> ModelKind:
    """Raises a UsageError for what is no model."""
    if isinstance(model, Backend):
        return ModelKind.BACKEND
    if endpoint_path(model):
        return ModelKind.ENDPOINT
    if isinstance(model, os.PathLike):
        return ModelKind.CHECKPOINT
    if isinstance(model, str):
        return _kind_of_name(model)
    if _inherits(model, "transformers", "Pipeline"):
        return ModelKind.LOADED
    if isinstance(model, tuple) and len(model) == 2:
        return _kind_of_pair(*model)
    if _inherits(model, "torch", "Module"):
        return _kind_of_pair(model, None)
    if isinstance(model, type):
        raise UsageError(f"The model is the class {model.__name__}, not an instance. {ACCEPTED}")
    if not callable(model) or _is_tokenizer(model):
        raise UsageError(f"The model is {_type_of(model)}. {ACCEPTED}")
    return ModelKind.FUNCTION


def plugin_for(name: str) -> EntryPoint | None:
    """The installed back end that the name's prefix asks for."""
    if not (prefix := prefix_of(name)):
        return None
    return {key.casefold(): point for key, point in installed("backends").items()}.get(prefix)


def _kind_of_name(name: str) -> ModelKind:
    if not name.strip():
        raise UsageError(f"The model's name is empty. {ACCEPTED}")
    if api_of(name):
        return ModelKind.SERVED
    if plugin_for(name):
        return ModelKind.PLUGIN
    return ModelKind.FUNCTION if is_import_name(name) else ModelKind.CHECKPOINT


def _kind_of_pair(model: object, tokenizer: object) -> ModelKind:
    if not (_inherits(model, "torch", "Module") or _inherits(model, "transformers", "Pipeline")):
        raise UsageError(
            f"A tokenizer goes with a loaded transformers model, and this is {_type_of(model)}. "
            f"{ACCEPTED}"
        )
    if not _is_tokenizer(tokenizer):
        given = "" if tokenizer is None else f", and that is {_type_of(tokenizer)}"
        raise UsageError(
            f"A loaded model needs its transformers tokenizer, as tokenizer={given}. {ACCEPTED}"
        )
    return ModelKind.LOADED


def _is_tokenizer(value: object) -> bool:
    return _inherits(value, "transformers", "PreTrainedTokenizerBase")


def _inherits(value: object, package: str, name: str) -> bool:
    return any(
        base.__name__ == name and base.__module__.partition(".")[0] == package
        for base in type(value).__mro__
    )


def _type_of(value: object) -> str:
    return "None" if value is None else f"of type {type(value).__name__}"
