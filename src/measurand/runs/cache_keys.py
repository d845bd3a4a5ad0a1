"""The key of each kind of request, written out, so that no class or field name decides it."""

from pydantic_core import to_json

from measurand.backends.protocol import Generate, Hidden, NextToken, Render, Request, Rolling, Score
from measurand.core.hashes import context_as_pairs, digest
from measurand.runs.thoughts import thought_budget


def request_key(fingerprint: str, request: Request) -> bytes:
    kind, fields = _kind_and_fields(request)
    fields |= _if_set(thought_budget=thought_budget(request))
    text = to_json({"context": context_as_pairs(request.context), **fields})
    return bytes.fromhex(digest(fingerprint, kind, text))


def _kind_and_fields(request: Request) -> tuple[str, dict[str, object]]:
    """A field is left out while it has its default, so that adding one keeps stored keys valid."""
    match request:
        case Score():
            return "Score", {"continuation": request.continuation}
        case NextToken():
            labels = {"labels": request.labels, "leads": request.leads}
            return "NextToken", {**labels, **_if_set(single=request.single)}
        case Generate():
            sampling = request.sampling and {
                "temperature": float(request.sampling.temperature),
                "top_p": float(request.sampling.top_p),
                "seed": request.sampling.seed,
                "repeat": request.sampling.repeat,
            }
            optional = _if_set(stop=request.stop, sampling=sampling, allowed=request.allowed)
            optional |= _if_set(
                tools=[(x.name, x.description, x.parameters) for x in request.tools]
            )
            return "Generate", {"max_tokens": request.max_tokens, **optional}
        case Rolling():
            return "Rolling", _if_set(stride=request.stride)
        case Render():
            return "Render", {}
        case Hidden():
            return "Hidden", {"depth": float(request.depth)}


def _if_set(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}
