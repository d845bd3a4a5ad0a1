"""All that these tests need beyond the public interface and `measurand.backends.protocol`.

When a module moves, point this file at its new place. No other file here should have to change.
"""

import inspect

from measurand.core.records import Message, Usage
from measurand.core.settings import Settings
from measurand.report import html
from measurand.runs.cache import open_cache
from measurand.runs.cache_keys import request_key
from measurand.session import models
from tests.released.fakes import open_fake

__all__ = ["Message", "Usage", "open_cache", "request_key"]


def register_fakes(monkeypatch):
    """Put a fake behind each name such as fake:strong. Gives the list of requests that they get."""
    asked = []
    monkeypatch.setitem(
        models.PREFIXES, "fake", lambda name, settings, *_: open_fake(name, settings.dtype, asked)
    )
    return asked


def skip_charts(monkeypatch):
    """Drawing takes most of a command's time, and decides nothing that is pinned."""
    monkeypatch.setattr(html, "_charts", lambda _: [])


def fingerprint(model, **settings):
    """Loads no weights, and sends nothing."""
    return models.open_backend(model, Settings(**settings)).fingerprint


def data_hash(task):
    return task.data_hash()


def parameters(function):
    return list(inspect.signature(function).parameters.values())
