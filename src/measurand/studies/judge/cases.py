"""The pairs or single responses that there are to judge, and the trials that ask about them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, islice
from typing import cast

import polars as pl

from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import counted
from measurand.core.records import Finding
from measurand.files.frames import Frame
from measurand.runs.judge_prompts import SCALES, JudgePrompt, Mode
from measurand.runs.outputs import Outputs, pair_columns, text_id
from measurand.runs.preferences import wins
from measurand.runs.runner import Trial
from measurand.studies.judge import verdicts


def model_named(baseline: str | None, models: Sequence[str]) -> str | None:
    """The model of this name, or the only one whose name holds it."""
    if baseline is None or baseline in models:
        return baseline
    matches = [model for model in models if baseline.casefold() in model.casefold()]
    if len(matches) != 1:
        raise UsageError(f"--baseline {baseline} must name one of: {', '.join(models)}.")
    return matches[0]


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
    outputs: Outputs,
    asking: JudgePrompt,
    baseline: str | None,
    human: str | None,
    limit: int | None,
) -> pl.DataFrame:
    """A row for each pair or response, with its human label if its file has one."""
    mode = asking.mode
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
    def labels(frame_id: int) -> list[float | None]:
        return _labels(frames[frame_id], asking, human)

    def label(prompt: str, *models: str) -> float | None:
        """That of the one row, if there is one, which holds all these models' responses."""
        origins = [outputs.origins.get((prompt, model)) for model in models]
        places = {(id(origin[0]), origin[1]) if origin else None for origin in origins}
        if len(places) > 1 or (place := places.pop()) is None:
            return None
        frame_id, row = place
        return labels(frame_id)[row]

    if mode == "pairwise":
        pairs = [
            (
                prompt,
                a,
                b,
                label(prompt, a, b),
                *(f(responses[x]) for f in (len, text_id) for x in (a, b)),
            )
            for prompt, responses in prompts
            for a, b in combinations(responses, 2)
            if baseline in (None, a, b)
        ]
        if not pairs:
            raise UsageError("No prompt has responses of two models. They are matched by its text.")
        names = (
            "prompt_id",
            "model_a",
            "model_b",
            "human",
            "chars_a",
            "chars_b",
            "text_a",
            "text_b",
        )
        return pl.DataFrame(pairs, {name: verdicts.SCHEMA[name] for name in names}, orient="row")
    singles = [
        (prompt, model, label(prompt, model), len(text))
        for prompt, responses in prompts
        for model, text in responses.items()
        if mode == "rubric" or prompt in outputs.references
    ]
    if not singles:
        raise UsageError("There is no response to judge.")
    schema = {"prompt_id": pl.String, "model": pl.String, "human": pl.Float64, "chars": pl.Int64}
    return pl.DataFrame(singles, schema, orient="row")


def _labels(frame: Frame, asking: JudgePrompt, given: str | None) -> list[float | None]:
    mode = asking.mode
    usual = verdicts.HUMAN if mode == "pairwise" else ["human"]
    column = frame.find(given) if given else frame.find(*usual)
    if column is None or (mode == "pairwise") != (pair_columns(frame) is not None):
        return [None] * frame.cells.height
    if mode == "pairwise":
        return wins(frame, column).to_list()
    values, (low, high) = frame.numbers(column), asking.score_scale if mode == "rubric" else (0, 1)
    frame.reject(
        ~values.is_between(low, high).fill_null(True), column, f"and must be {low} to {high}"
    )
    return values.to_list()


def trials(cases: pl.DataFrame, outputs: Outputs, prompt: JudgePrompt) -> Iterator[Trial]:
    """A pair's have the factors `model_a` and `model_b`. A single response's task is its model."""
    for case in cases.iter_rows(named=True):
        item = case["prompt_id"]
        responses, texts = outputs.responses[item], {"question": outputs.prompts[item]}
        if prompt.mode == "pairwise":
            a, b = case["model_a"], case["model_b"]
            texts |= {"response_a": responses[a], "response_b": responses[b]}
            for swapped in (False, True):
                trial = prompt.trial(f"{a} and {b}", item, texts, swapped=swapped)
                yield replace(trial, factors={**trial.factors, "model_a": a, "model_b": b})
        else:
            if prompt.mode == "reference":
                texts["reference"] = outputs.references[item]
            yield prompt.trial(case["model"], item, texts | {"response": responses[case["model"]]})


def missing_responses(outputs: Outputs) -> Iterator[Finding]:
    absent = sum(len(outputs.models) - len(texts) for texts in outputs.responses.values())
    if absent or outputs.cut_off:
        message = (
            f"Of {counted(len(outputs.models), 'model')} on "
            f"{counted(len(outputs.prompts), 'prompt')}, {absent:,} responses are absent or empty, "
            f"and are not judged. {outputs.cut_off:,} were cut off by their budget, and are judged "
            "as they are."
        )
        yield Finding("missing", "warn", {}, message)
