"""Every setting of a run, declared once. The command line's flags are made from these fields."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    JsonValue,
    PlainSerializer,
    ValidationError,
    model_validator,
)
from pydantic_core import from_json

from measurand.core.errors import UsageError
from measurand.core.prices import Price, parse_prices
from measurand.core.secrets import MASK, masked_body, masked_url, parse_headers

# Fields of a request that --extra-body may not replace, since the result states or needs them.
_OWN_FIELDS = {
    *("model", "messages", "prompt", "stream", "n"),
    *("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens"),
}

Dtype = Literal["float32", "bfloat16", "float16"]
Thinking = Literal["on", "off", "low", "medium", "high"]
FileKind = Literal[
    "choice", "selection", "number", "math", "text", "reference", "refusal", "document"
]
AnswerFormat = Literal["letter", "text", "from-0", "from-1"]


def setting(panel: str, description: str, **limits: Any) -> Any:
    return Field(description=description, json_schema_extra={"panel": panel}, **limits)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _json_object(value: object) -> object:
    try:
        fields = from_json(value, allow_inf_nan=False) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"Not JSON ({error}). Write it as in '{{\"top_k\": 40}}'") from None
    if isinstance(fields, dict) and (reserved := sorted(_OWN_FIELDS & fields.keys())):
        raise ValueError(f"The harness sets {' and '.join(reserved)} itself")
    return fields


def _on_or_off(value: object) -> object:
    if isinstance(value, bool):
        return "on" if value else "off"
    return value.strip().lower() if isinstance(value, str) else value


def _key_value_pairs(given: object) -> object:
    """A value that reads as JSON is JSON, so that `false` is no text. So is Python's `False`."""
    if not isinstance(given, str | list | tuple):
        return given or None
    values = {}
    for pair in [given] if isinstance(given, str) else given:
        key, equals, text = str(pair).partition("=")
        if not (key.strip().isidentifier() and equals):
            raise ValueError("Write it as KEY=VALUE")
        if key.strip() in values:
            raise ValueError(f"{key.strip()} is given twice")
        try:
            as_json = text.lower() if text in ("True", "False") else text
            values[key.strip()] = from_json(as_json, allow_inf_nan=False)
        except ValueError:
            values[key.strip()] = text
    return values or None


def _pair_of_tags(given: object) -> object:
    parts = given.split(",") if isinstance(given, str) else given
    if not isinstance(parts, list | tuple):
        return given
    if len(parts) != 2 or not str(parts[1]).strip():
        raise ValueError("Write it as OPEN,CLOSE, such as '<plan>,</plan>'")
    opening, closing = (str(part).strip() for part in parts)
    if closing.casefold() in opening.casefold():
        raise ValueError("The closing tag must differ from the opening one, and be no part of it")
    return opening, closing


def names_in(given: str | Sequence[str]) -> list[str]:
    """From a text with commas, or from a list of names."""
    parts = given.split(",") if isinstance(given, str) else given
    return [part.strip() for part in parts if part.strip()]


def _split_at_commas(value: object) -> object:
    if isinstance(value, list | tuple) and all(isinstance(part, str) for part in value):
        value = ",".join(value)
    return names_in(value) or None if isinstance(value, str) else value


# Marks a list that may be written as one text with commas.
WITH_COMMAS = BeforeValidator(_split_at_commas)


@dataclass(frozen=True, eq=False)
class InMemory:
    """A Python object in place of a name or a path. A manifest holds only what it is called."""

    value: object
    PREFIX = "in memory: "

    def __str__(self) -> str:
        return self.PREFIX + getattr(self.value, "__name__", type(self.value).__name__)


NameOrObject = Annotated[
    str | InstanceOf[InMemory] | None,
    BeforeValidator(lambda x: x or None if isinstance(x, str | InMemory | None) else InMemory(x)),
    PlainSerializer(lambda x: x and str(x)),
]


def as_given(setting: str | InMemory | None) -> object:
    return setting.value if isinstance(setting, InMemory) else setting


def panel(*headings: str) -> list[str]:
    """The settings that `--help` lists under these headings."""
    wanted = [{"panel": heading} for heading in headings]
    fields = Settings.model_fields.items()
    return [name for name, field in fields if field.json_schema_extra in wanted]


class Settings(BaseModel):
    """`model_dump` masks the secrets, and is for storing. To copy settings, use `dict`."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    readout: Annotated[
        list[str] | None,
        WITH_COMMAS,
        setting(
            "Scoring",
            "first-token, text, likelihood, constrained or perplexity. Repeat it, or use commas, "
            "for several. Default: the task's, mostly first-token and text.",
        ),
    ] = None
    limit: Annotated[int | None, setting("Scoring", "The first N items of each subtask.", ge=1)] = (
        None
    )
    sample: Annotated[
        int | None, setting("Scoring", "N items in all, drawn across the subtasks.", ge=1)
    ] = None
    seed: Annotated[int, setting("Scoring", "Seeds every random draw.", ge=0)] = 1234
    unconditional: Annotated[
        bool, setting("Scoring", "Also rank options by their gain over an empty prompt.")
    ] = False
    stride: Annotated[
        int | None, setting("Scoring", "Tokens between perplexity windows. Default: all.", ge=1)
    ] = None
    extractor: Annotated[
        NameOrObject, setting("Scoring", "A model to read the responses that the rules cannot.")
    ] = None
    matcher: Annotated[
        NameOrObject, setting("Scoring", "A model to hold doubtful answers against the key.")
    ] = None
    corrections: Annotated[
        NameOrObject, setting("Scoring", "A table of item and correction. Both scores are shown.")
    ] = None
    cluster: Annotated[
        str | None,
        setting(
            "Scoring",
            "A column, group or field that names what items share, such as a passage, so that "
            "intervals allow for it; or none. Default: the task's.",
        ),
    ] = None
    allow_code: Annotated[bool, setting("Scoring", "Run the code that the model wrote.")] = False

    shots: Annotated[
        int | None,
        setting(
            "Prompt", "Solved examples before each question. Default: the task's, mostly 0.", ge=0
        ),
    ] = None
    resample_shots: Annotated[
        bool, setting("Prompt", "Draw new shots for each item, as lm-eval does. Slower.")
    ] = False
    chat: Annotated[
        bool | None, setting("Prompt", "Use the chat template. Default: on if the model has one.")
    ] = None
    system: Annotated[str | None, setting("Prompt", "A system prompt.")] = None
    prefill: Annotated[str | None, setting("Prompt", "Text that opens the model's reply.")] = None
    chain_of_thought: Annotated[bool, setting("Prompt", "Ask for reasoning first.")] = False

    check: Annotated[
        list[Any] | None,
        BeforeValidator(lambda x: x if isinstance(x, list | tuple | None) else [x]),
        setting("Tools and checks", "A check for every response, as in 'not-icontains:sorry'."),
    ] = None
    judge: Annotated[
        NameOrObject, setting("Tools and checks", "The model that decides the checks by rubric.")
    ] = None
    allow_import: Annotated[
        bool,
        setting("Tools and checks", "Import and run the Python code that a file names."),
    ] = False
    tools: Annotated[
        NameOrObject,
        setting("Tools and checks", "Tools for every item: a JSON or YAML file, or module:name."),
    ] = None
    tool_mode: Annotated[
        Literal["interface", "text"] | None,
        setting("Tools and checks", "interface or text. Default: the model's interface, if any."),
    ] = None
    max_steps: Annotated[
        int, setting("Tools and checks", "Rounds of tool calls before a turn must end.", ge=1)
    ] = 5

    max_tokens: Annotated[
        int | None, setting("Writing", "The budget. Default: the task's, 128 for a choice.", ge=1)
    ] = None
    temperature: Annotated[
        float, setting("Writing", "0 is greedy; more samples.", ge=0, allow_inf_nan=False)
    ] = 0.0
    top_p: Annotated[
        float, setting("Writing", "Sample from this much of the probability.", gt=0, le=1)
    ] = 1.0
    repeats: Annotated[
        int, setting("Writing", "Samples an item, for a majority vote, pass@k and pass^k.", ge=1)
    ] = 1

    thinking: Annotated[
        Thinking | None,
        BeforeValidator(_on_or_off),
        setting("Model", "on, off, low, medium or high. Default: off, where it can be turned off."),
    ] = None
    template_arg: Annotated[
        dict[str, JsonValue] | None,
        BeforeValidator(_key_value_pairs),
        setting("Model", "KEY=VALUE for the chat template, as in mode=brief. Repeat it for more."),
    ] = None
    think_tags: Annotated[
        tuple[str, str] | None,
        BeforeValidator(_pair_of_tags),
        setting(
            "Model",
            "OPEN,CLOSE: the tags around a thought in a reply's text, if they are unusual. Leave "
            "OPEN empty if the prompt opens the thought.",
        ),
    ] = None
    stop_early: Annotated[
        bool, setting("Model", "Stop if the first replies nearly all end while still thinking.")
    ] = True
    device: Annotated[
        str | None,
        setting("Model", "cpu, cuda, cuda:N, mps, or auto for all GPUs. Default: a GPU, if any."),
    ] = None
    trust_remote_code: Annotated[
        bool, setting("Model", "Download and run the Python code that comes with a checkpoint.")
    ] = False
    dtype: Annotated[
        Dtype | None,
        setting(
            "Model",
            "float32, bfloat16 or float16. Default: float32 on a CPU, the checkpoint's on a GPU.",
        ),
    ] = None
    window: Annotated[
        int | None, setting("Model", "Cut prompts to fit N tokens. Default: the model's.", ge=2)
    ] = None
    engine: Annotated[
        Literal["tree", "plain"], setting("Model", "tree, or plain for its slow twin.")
    ] = "tree"
    cache: Annotated[
        bool, setting("Model", "Reuse and store replies, which lets an interrupted run resume.")
    ] = True

    base_url: Annotated[
        str | None,
        PlainSerializer(lambda url: url and masked_url(url)),
        setting(
            "Server", "Such as http://localhost:8000/v1. Default: the vendor's own.", repr=False
        ),
    ] = None
    api_key_env: Annotated[
        str | None,
        setting(
            "Server",
            "The name of the variable that holds the key. Default: OPENAI_API_KEY or "
            "ANTHROPIC_API_KEY for the vendor's own URL, and no key for any other.",
        ),
    ] = None
    http_header: Annotated[
        dict[str, str] | None,
        BeforeValidator(parse_headers),
        PlainSerializer(lambda headers: headers and dict.fromkeys(headers, MASK)),
        setting(
            "Server",
            "'NAME: VALUE' to send with each request, where ${VAR} is an environment variable. "
            "Repeat it for more. Values are never stored.",
            repr=False,
        ),
    ] = None
    model_version: Annotated[
        str | None,
        setting(
            "Server",
            "Any text, to change when the model does. A function's cache needs it.",
        ),
    ] = None
    extra_body: Annotated[
        dict[str, JsonValue] | None,
        BeforeValidator(_json_object),
        PlainSerializer(lambda body: masked_body(body)),
        setting(
            "Server",
            "A JSON object of fields to add to each request. null removes one.",
            repr=False,
        ),
    ] = None
    concurrency: Annotated[
        int,
        setting(
            "Server", "Requests at a time. Unless given, 128 for vLLM or SGLang.", ge=1, le=1000
        ),
    ] = 8
    max_requests: Annotated[
        int | None, setting("Server", "Stop after sending N, probes and retries included.", ge=1)
    ] = None
    retries: Annotated[int, setting("Server", "Further tries of a failed request.", ge=0)] = 7
    timeout: Annotated[
        float | None,
        setting(
            "Server",
            "Seconds to wait for a reply. Default: 120, and 1 for each 10 tokens of the budget.",
            gt=0,
            allow_inf_nan=False,
        ),
    ] = None

    price: Annotated[
        dict[str, Price] | None,
        BeforeValidator(parse_prices),
        setting(
            "Cost",
            "INPUT/OUTPUT for a million tokens, as in 2.5/10, or 0.002/request. Repeat it as "
            "NAME=PRICE for a judge or another model.",
        ),
    ] = None
    max_cost: Annotated[
        float | None,
        setting(
            "Cost",
            "Stop before spending more than this, judges included. It needs --price.",
            gt=0,
            allow_inf_nan=False,
        ),
    ] = None

    ray: Annotated[
        str | None,
        setting("Ray", "Spread a local model over Ray: local, auto or a cluster's address."),
    ] = None
    gpus_per_replica: Annotated[
        float | None,
        setting("Ray", "GPUs for each copy of the model. Default: 1, if Ray has any.", ge=0, le=64),
    ] = None
    replicas: Annotated[
        int | None,
        setting("Ray", "Copies of the model. Default: all the GPUs hold, or one a node.", ge=1),
    ] = None

    kind: Annotated[
        FileKind | None,
        setting(
            "Your file",
            "choice, selection, number, math, text, reference, refusal or document. Default: by "
            "its columns.",
        ),
    ] = None
    question_column: Annotated[str | None, setting("Your file", "The question's column.")] = None
    context_columns: Annotated[
        list[str] | None,
        WITH_COMMAS,
        setting("Your file", "Columns to put before the question, such as a passage, or none."),
    ] = None
    option_columns: Annotated[
        list[str] | None,
        WITH_COMMAS,
        setting("Your file", "One column that lists the options, or one for each, with commas."),
    ] = None
    answer_column: Annotated[
        str | None, setting("Your file", "The right answer's column, or none.")
    ] = None
    answer_format: Annotated[
        AnswerFormat | None,
        setting("Your file", "letter, text, from-0 or from-1, if answers are ambiguous."),
    ] = None
    id_column: Annotated[str | None, setting("Your file", "A column of unique ids.")] = None
    conversation_column: Annotated[
        str | None, setting("Your file", "The id shared by a conversation's rows, or none.")
    ] = None
    check_columns: Annotated[
        list[str] | None, WITH_COMMAS, setting("Your file", "The columns of checks, or none.")
    ] = None
    by: Annotated[str | None, setting("Your file", "A column to break the scores down by.")] = None
    header: Annotated[
        bool, setting("Your file", "With no header, columns are the question, options and answer.")
    ] = True
    sheet: Annotated[str | None, setting("Your file", "The name of an Excel sheet.")] = None
    encoding: Annotated[
        str,
        BeforeValidator(lambda x: "utf-8" if x is None else x),
        setting("Your file", "The encoding of a text file."),
    ] = "utf-8"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.limit and self.sample:
            raise ValueError("Use --limit or --sample, not both")
        if not self.temperature and self.top_p < 1:
            raise ValueError("--top-p needs sampling. Set --temperature above 0")
        if self.max_cost and not self.price:
            raise ValueError("--max-cost needs --price, as in --price 2.5/10 for a million tokens")
        if not self.ray and (self.replicas or self.gpus_per_replica is not None):
            raise ValueError("--replicas and --gpus-per-replica need --ray")
        if (gpus := self.gpus_per_replica or 0) > 1 and not float(gpus).is_integer():
            raise ValueError("--gpus-per-replica must be a whole number, or a share of one GPU")
        return self


# What commands take, beside the single settings that they name.
MODEL_SETTINGS = tuple(panel("Model", "Server", "Cost", "Ray"))
FILE_SETTINGS = ("sheet", "encoding")
TASK_SETTINGS = tuple(panel("Scoring", "Prompt", "Tools and checks", "Writing", "Your file"))
RESPONDENT_SETTINGS = (*MODEL_SETTINGS, *panel("Writing"), "chat", "system", "seed", "limit")
# Those of a server that say which model it is, and not how it is reached.
SERVER_IDENTITY = ("model_version", "extra_body")
# How a model is reached, which does not change its replies.
REACH_SETTINGS = (
    *(name for name in panel("Server", "Cost", "Ray") if name not in SERVER_IDENTITY),
    "device",
)

S = TypeVar("S", bound=Settings)


def checked(kind: type[S], values: Mapping[str, Any]) -> S:
    values = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in values.items()}
    try:
        return kind(**values)
    except ValidationError as error:
        first = error.errors()[0]
        where = ""
        if first["loc"]:
            name = str(first["loc"][0])
            is_secret = name in ("base_url", "http_header", "extra_body")
            where = f"{flag(name)}: " if is_secret else f"{flag(name)} {first['input']!r}: "
        raise UsageError(f"{where}{first['msg'].removeprefix('Value error, ')}.") from None
