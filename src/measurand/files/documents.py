"""Users' YAML and TOML files, checked against a schema, with errors that name the key."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from measurand.core.errors import UsageError, unknown

M = TypeVar("M", bound=BaseModel)


class _StrictKeys(yaml.constructor.BaseConstructor):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key for key, _ in node.value] if isinstance(node, yaml.MappingNode) else []
        if twice := [key for n, key in enumerate(keys) if key.value in [k.value for k in keys[:n]]]:
            raise yaml.MarkedYAMLError(f"{twice[0].value!r} is given twice", twice[0].start_mark)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        # JSON writes an emoji as two halves.
        return (
            str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")
        )


class TextLoader(_StrictKeys, yaml.BaseLoader):
    """Every value stays text, so a column called "no" is not False."""


class PlainLoader(_StrictKeys, yaml.SafeLoader):
    """Numbers, true, false and null as JSON spells them. "no", "007" and dates stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


for _tag, _pattern in {
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "bool": r"(?i:true|false)",
    "null": r"null|",
    "merge": "<<",
}.items():
    PlainLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None
    )


def parse_document(
    path: Path, text: str, schema: type[M], sections: Mapping[str, type[BaseModel]], loader: Any
) -> M:
    """`sections` give the schema under each key that has one, and `loader` is PyYAML's."""
    is_toml = path.suffix.lower() == ".toml"
    try:
        return schema.model_validate(tomllib.loads(text) if is_toml else yaml.load(text, loader))
    except (tomllib.TOMLDecodeError, yaml.YAMLError) as error:
        # Less the lines that it quotes, which may hold a secret.
        cause = re.sub(r":\n {4}.*\n *\^", "", str(error)).replace('in "<unicode string>", ', "at ")
        kind = "TOML" if is_toml else "YAML"
        raise UsageError(f"{path} is not valid {kind}: {' '.join(cause.split())}") from None
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply.") from error
    except ValidationError as error:
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        # Entries of a list count from 1. The rest of a place names the types that were tried.
        where = [str(p + 1) if isinstance(p, int) else p for p in first["loc"] if "[" not in str(p)]
        if first["type"] == "extra_forbidden":
            parents = [sections[key] for key in where[:-1] if key in sections]
            keys = (parents[-1] if parents else schema).model_fields
            raise UsageError(f"{path}: {unknown('key', where[-1], keys)}") from None
        if not where and first["type"] == "model_type":
            needed = next(key for key, field in schema.model_fields.items() if field.is_required())
            raise UsageError(f"{path} must hold keys and values, {needed!r} among them.") from None
        place = ".".join(part for part in where if part not in ("str", "int", "float"))
        said = first["msg"].removeprefix("Value error, ")
        if isinstance(first["input"], bool):
            said += ". Put it in quotes"
        raise UsageError(f"{': '.join(filter(None, [str(path), place, said]))}.") from None
    except ValueError as error:
        raise UsageError(f"{path} has a value that cannot be read: {error}.") from error
