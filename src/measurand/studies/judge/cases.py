"""What there is to judge in a set of responses, and what came of asking."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, islice
from typing import cast

import polars as pl

from measurand.analysis.obstacles import incomplete
from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import counted, listed
from measurand.core.records import Finding, Reading, Status
from measurand.files.frames import Frame
from measurand.runs.outputs import Outputs, pair_columns
from measurand.runs.preferences import wins
from measurand.runs.runner import Trial
from measurand.studies.judge import verdicts
from measurand.runs.judge_prompts import SCALES, JudgePrompt, Mode


def named(baseline: str | None, models: Sequence[str]) -> str | None:
    """The model of this name, or the only one whose name holds it."""
    if baseline is None or baseline in models:
        return baseline
    found = [model for model in models if baseline.casefold() in model.casefold()]
    if len(found) != 1:
        raise UsageError(f"--baseline {baseline} must name one of: {', '.join(models)}.")
    return found[0]


def mode_of(mode: str | None, outputs: Outputs, rubric: str | None) -> Mode:
    if mode is not None and mode not in SCALES:
        raise unknown("mode", mode, SCALES)
    usual = "pairwise" if len(outputs.models) > 1 else "rubric" if rubric else "reference"
    chosen = cast(Mode, mode or usual)
    if chosen == "reference" and not outputs.references:
        raise UsageError(
            "These responses have no reference to be judged against. Add a reference column, give "
            "a --rubric, or name a second model's responses."
        )
    return chosen


def to_judge(
    outputs: Outputs, mode: Mode, baseline: str | None, human: str | None, limit: int | None
) -> pl.DataFrame:
    """A row for each pair or response, with its human label if its file has one."""
    prompts = list(islice(outputs.responses.items(), limit))
    frames = {id(frame): frame for frame, _ in outputs.origins.values()}
    if human and not any(
        frame.find(human) and (mode == "pairwise") == bool(pair_columns(frame))
        for frame in frames.values()
    ):
        raise UsageError(
            f"No file here has {human!r} beside what is judged. Votes on pairs can go in --votes."
        )

    @cache
    def labels(key: int) -> list[float | None]:
        return _labels(frames[key], mode, human)

    def label(prompt: str, *models: str) -> float | None:
        origins = [outputs.origins.get((prompt, model)) for model in models]
        rows = {(id(origin[0]), origin[1]) if origin else None for origin in origins}
        return labels(row[0])[row[1]] if len(rows) == 1 and (row := rows.pop()) else None

    if mode == "pairwise":
        pairs = [
            (prompt, a, b, label(prompt, a, b), len(own[a]), len(own[b]))
            for prompt, own in prompts
            for a, b in combinations(own, 2)
            if baseline in (None, a, b)
        ]
        if not pairs:
            raise UsageError("No prompt has responses of two models. They are matched by its text.")
        names = ("prompt_id", "model_a", "model_b", "human", "chars_a", "chars_b")
        table = pl.DataFrame(pairs, {name: verdicts.SCHEMA[name] for name in names}, orient="row")
        return verdicts.as_table({"orders": 2, **table.to_dict()})
    singles = [
        (prompt, model, label(prompt, model), len(text))
        for prompt, own in prompts
        for model, text in own.items()
        if mode == "rubric" or prompt in outputs.references
    ]
    if not singles:
        raise UsageError("There is no response to judge.")
    schema = {"prompt_id": pl.String, "model": pl.String, "human": pl.Float64, "chars": pl.Int64}
    return pl.DataFrame(singles, schema, orient="row")


def _labels(frame: Frame, mode: Mode, given: str | None) -> list[float | None]:
    column = (
        frame.find(given)
        if given
        else frame.find(*verdicts.HUMAN[: None if mode == "pairwise" else 1])
    )
    if column is None or (mode == "pairwise") != (pair_columns(frame) is not None):
        return [None] * frame.cells.height
    if mode == "pairwise":
        return wins(frame, column).to_list()
    values, (low, high) = frame.numbers(column), (1, 5) if mode == "rubric" else (0, 1)
    frame.reject(
        ~values.is_between(low, high).fill_null(True), column, f"and must be {low} to {high}"
    )
    return values.to_list()


def trials(table: pl.DataFrame, outputs: Outputs, asking: JudgePrompt) -> list[Trial]:
    found = []
    for row in table.iter_rows(named=True):
        key = row["prompt_id"]
        own, texts = outputs.responses[key], {"question": outputs.prompts[key]}
        if asking.mode == "pairwise":
            a, b = row["model_a"], row["model_b"]
            texts |= {"response_a": own[a], "response_b": own[b]}
            found += [asking.trial(f"{a} and {b}", key, texts, swapped=s) for s in (False, True)]
        else:
            texts |= {"reference": outputs.references[key]} if asking.mode == "reference" else {}
            found.append(asking.trial(row["model"], key, texts | {"response": own[row["model"]]}))
    return found


def with_verdicts(
    table: pl.DataFrame, asking: JudgePrompt, asked: Sequence[Trial], readings: Sequence[Reading]
) -> pl.DataFrame:
    values, picks = (
        pl.Series(list(map(read, asked, readings)), dtype=pl.Float64)
        for read in (asking.value, asking.pick)
    )
    if asking.mode != "pairwise":
        return table.with_columns(verdict=1 + 4 * values if asking.mode == "rubric" else values)
    return table.with_columns(
        verdict=(values[::2] + values[1::2]) / 2, first=picks[::2], second=picks[1::2]
    )


def of_outputs(outputs: Outputs) -> Iterator[Finding]:
    absent = sum(len(outputs.models) - len(own) for own in outputs.responses.values())
    if absent or outputs.cut_off:
        message = (
            f"Of {counted(len(outputs.models), 'model')} on "
            f"{counted(len(outputs.prompts), 'prompt')}, {absent:,} responses are absent or empty, "
            f"and are not judged. {outputs.cut_off:,} were cut off by their budget, and are judged "
            "as they are."
        )
        yield Finding("missing", "warn", {}, message)
