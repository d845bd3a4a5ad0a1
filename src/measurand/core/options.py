"""The settings that each public function takes as keyword arguments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict

from measurand.core.errors import unknown
from measurand.core.settings import AnswerFormat, Dtype, FileKind, Settings, checked, names_in

# Lists that may be written as one text with commas.
_WITH_COMMAS = ("readout", "option_columns", "factors", "tolerance", "fail_on")


class ReachOptions(TypedDict, total=False):
    """How a server is reached, which does not change its replies."""

    base_url: str | None
    api_key_env: str | None
    concurrency: int
    max_requests: int | None
    retries: int
    timeout: float | None


class ClusterOptions(TypedDict, total=False):
    ray: str | None
    gpus_per_replica: float | None
    replicas: int | None


class RerunOptions(ReachOptions, ClusterOptions, total=False):
    """What a manifest may not decide, or may have moved."""

    device: str | None
    allow_code: bool


class GateOptions(ReachOptions, ClusterOptions, total=False):
    """What a protocol leaves open."""

    device: str | None
    cache: bool


class JudgeOptions(GateOptions, total=False):
    """Of the judge, and of the files that it reads."""

    limit: int | None
    max_tokens: int | None
    dtype: Dtype | None
    model_version: str | None
    extra_body: str | Mapping[str, Any] | None
    sheet: str | None
    encoding: str


class RespondentOptions(JudgeOptions, total=False):
    """Of a model that answers a questionnaire."""

    seed: int
    chat: bool | None
    system: str | None
    temperature: float
    top_p: float
    repeats: int


class RiskOptions(RespondentOptions, total=False):
    sample: int | None
    shots: int | None


class FileOptions(TypedDict, total=False):
    """How a file of questions is read."""

    kind: FileKind | None
    question_column: str | None
    option_columns: str | list[str] | None
    answer_column: str | None
    answer_format: AnswerFormat | None
    id_column: str | None
    by: str | None
    sheet: str | None
    encoding: str


class HealthOptions(FileOptions, GateOptions, total=False):
    header: bool
    seed: int
    sample: int | None
    chat: bool | None
    system: str | None
    max_tokens: int | None
    dtype: Dtype | None
    model_version: str | None
    extra_body: str | Mapping[str, Any] | None


class ScoreOptions(FileOptions, ReachOptions, total=False):
    """The settings that still matter once the responses exist."""

    model_version: str | None
    extra_body: str | Mapping[str, Any] | None
    extractor: str | None
    allow_code: bool
    device: str | None
    dtype: Dtype | None
    cache: bool
    corrections: str | Path | None


class Options(ScoreOptions, ClusterOptions, total=False):
    """`Settings` as keyword arguments, for type checkers and editors."""

    readout: str | list[str] | None
    limit: int | None
    sample: int | None
    seed: int
    unconditional: bool
    stride: int | None
    shots: int | None
    resample_shots: bool
    chat: bool | None
    system: str | None
    prefill: str | None
    chain_of_thought: bool
    max_tokens: int | None
    temperature: float
    top_p: float
    repeats: int
    window: int | None
    engine: Literal["tree", "plain"]
    header: bool


class AuditOptions(Options, total=False):
    factors: str | list[str] | None
    full: bool
    instruction: str | list[str] | None
    tolerance: str | list[str] | Mapping[str, float] | None
    fail_on: str | list[str] | None


def parse_settings(options: Mapping[str, Any], allowed: type = Options) -> Settings:
    values: dict[str, Any] = dict(options)
    for name, value in values.items():
        if name not in allowed.__annotations__:
            raise unknown("setting", name, allowed.__annotations__)
        if name == "tolerance" and isinstance(value, Mapping):
            value = [f"{code}={size}" for code, size in value.items()]
        if isinstance(value, Path):
            values[name] = str(value)
        if name == "instruction" and isinstance(value, str):
            values[name] = [value]
        if name in _WITH_COMMAS and value is not None:
            values[name] = names_in(value if isinstance(value, str) else ",".join(value)) or None
    return checked(values)
