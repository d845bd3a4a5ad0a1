"""Merge a user's --extra-body into the body of a request."""

from collections.abc import Mapping

from measurand.backends.served.wire import Fields

_CONSTRAINT_OBJECTS = ("structured_outputs", "response_format", "output_config", "text")
# The objects that requests have of their own. Any other is the user's alone, nulls and all.
_SHARED_OBJECTS = (*_CONSTRAINT_OBJECTS, "chat_template_kwargs", "thinking", "reasoning")


def with_extra_body(body: Fields, extra_body: Fields) -> Fields:
    whole = dict(body)
    for name, value in extra_body.items():
        whole[name] = _merged(body.get(name), value) if name in _SHARED_OBJECTS else value
    return {name: value for name, value in whole.items() if value is not None}


def _merged(ours: object, theirs: object) -> object:
    if not isinstance(theirs, Mapping):
        return theirs
    fields = dict(ours) if isinstance(ours, Mapping) else {}
    fields |= {name: _merged(fields.get(name), value) for name, value in theirs.items()}
    return {name: value for name, value in fields.items() if value is not None}


# Caches hold replies to bodies in which the user's object replaced ours whole. These two say where
# merging sends something else, which then needs another key.


def removes_nested_field(extra_body: Fields) -> bool:
    objects = (extra_body.get(name) for name in _SHARED_OBJECTS)
    return any(_merged(None, theirs) != theirs for theirs in objects)


def joins_constraint(extra_body: Fields) -> bool:
    return any(isinstance(extra_body.get(name), Mapping) for name in _CONSTRAINT_OBJECTS)
