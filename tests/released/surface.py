"""Describes the public interface. surface.json holds that of the release.

A required parameter has no `default`, so it may gain one.
"""

import dataclasses
import inspect
import json
from importlib import import_module

from typer.main import get_command

import measurand
from measurand.cli import app
from tests.released import internals

# docs/own-tasks.md calls the other methods of Item, Style, Subtask and Task internal.
METHODS = {
    "Result": ("estimate", "to_dict", "to_frame", "_repr_html_"),
    "RiskClassifier": ("fit", "predict", "predict_proba", "get_params", "set_params", "score"),
    "Style": ("question", "cloze"),
    "TreeLM": ("loglikelihood", "loglikelihood_rolling", "generate_until"),
}


def of_function(function):
    described = {}
    for position, parameter in enumerate(internals.parameters(function)):
        facts = described[parameter.name] = {"kind": parameter.kind.name.lower()}
        if parameter.kind < parameter.VAR_POSITIONAL:
            facts["position"] = position
        if parameter.default is not parameter.empty:
            facts["default"] = repr(parameter.default)
    return described


def of_name(name):
    found = getattr(import_module("measurand.bridge") if name == "TreeLM" else measurand, name)
    if not callable(found):
        return {"type": type(found).__name__}
    if not inspect.isclass(found):
        return {"parameters": of_function(found)}
    described = {
        "bases": {
            base.__name__: True
            for base in found.__mro__
            if base.__name__ in ("ValueError", "HFLM", "BaseEstimator", "ClassifierMixin")
        },
        "methods": {
            method: of_function(getattr(found, method)) for method in METHODS.get(name, ())
        },
    }
    if dataclasses.is_dataclass(found):
        described["fields"] = {field.name: True for field in dataclasses.fields(found)}
    # Those of these two are their bases'.
    if name not in ("UsageError", "TreeLM"):
        described["parameters"] = of_function(found)
    return described


def of_command(command):
    """Arguments go by their position, and flags by each of their spellings."""
    arguments, flags = {}, {}
    for parameter in command.params:
        facts = {"repeats": parameter.multiple or parameter.nargs == -1}
        if not parameter.required:
            facts["default"] = json.loads(json.dumps(parameter.default, default=str))
        if parameter.envvar:
            facts["variable"] = parameter.envvar
        if parameter.param_type_name == "argument":
            arguments[str(len(arguments))] = {"name": parameter.name, **facts}
            continue
        for spelling in (*parameter.opts, *parameter.secondary_opts):
            flags[spelling] = facts | {"switch": parameter.is_flag}
            if spelling in parameter.secondary_opts:
                flags[spelling]["turns_off"] = True
            elif spelling != parameter.opts[0] and not spelling.startswith("--"):
                flags[spelling]["short_for"] = parameter.opts[0]
    return {"arguments": arguments, "flags": flags}


def commands(command=None, name="measurand"):
    command = command or get_command(app)
    found = {name: of_command(command)}
    for word, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{name} {word}")
    return found


def whole():
    names = {name: of_name(name) for name in (*measurand.__all__, "TreeLM")}
    return {"names": names, "commands": commands()}
