"""An audit's trials: the baseline, and then one factor at a time, on the same items."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from measurand.errors import UsageError
from measurand.prompts.edits import content_free
from measurand.prompts.render import Form, Variant
from measurand.readouts import NAMES, choose_readouts
from measurand.readouts.base import Readout
from measurand.records import Prompt
from measurand.runs.runner import Trial
from measurand.settings import Settings
from measurand.studies.audit.factors import (
    MOVED,
    NEEDS,
    PROBE,
    SHIFTED,
    TEMPERATURES,
    Choices,
    chosen_factors,
)
from measurand.studies.design import cross
from measurand.tasks.task import Task


@dataclass(frozen=True)
class Design:
    """`skipped` says what each factor that changed nothing would have needed."""

    trials: list[Trial]
    skipped: dict[str, str]


def fit(task: Task, settings: Settings) -> Task:
    """A task of choices with its options listed, even if it is usually scored with them hidden."""
    if task.kinds != {"choice"}:
        return task
    wanted = NAMES[:4] if "readout" in chosen_factors(settings)[0] else NAMES[:2]
    readouts = tuple(name for name in wanted if name not in task.ruled_out) or task.readouts
    ruled_out = {**task.ruled_out, "perplexity": "an audit asks its questions"}
    return replace(task, readouts=readouts, ruled_out=ruled_out)


def design(choices: Choices, readouts: Sequence[Readout]) -> Design:
    task, settings = choices.task, choices.settings
    factors, named = chosen_factors(settings)
    baseline = list(cross(task, [choices.base], readouts, settings))
    usual = {(trial.prompt.item.id, trial.readout.form): _shown(trial.prompt) for trial in baseline}
    trials, skipped = list(baseline), {}
    for factor in factors:
        varied: list[Trial] = []
        for variants, own in _arms(factor, choices, readouts):
            asked = list(cross(task, variants, own, settings))
            if factor not in ("dtype", "temperature"):
                asked = _that_differ(asked, usual)
            if (
                settings.full
                and factor != "order"
                and "order" not in skipped
                and "order" in factors
            ):
                asked += _in_other_orders(asked, variants, own, choices)
            varied += asked
        if not (len({r.name for r in readouts}) > 1 if factor == "readout" else varied):
            if factor in named:
                raise UsageError(
                    f"The factor {factor} changes nothing on {task.name}: it needs {NEEDS[factor]}."
                )
            skipped[factor] = NEEDS[factor]
        elif factor == "order":
            probe = replace(choices.base, factor=PROBE, name=PROBE, edit=content_free)
            varied += cross(task, [probe], _named(readouts, "first-token"), settings)
        trials += varied
    return Design(trials, skipped)


def _named(readouts: Iterable[Readout], *names: str) -> list[Readout]:
    return [readout for readout in readouts if readout.name in names]


def _arms(
    factor: str, choices: Choices, readouts: Sequence[Readout]
) -> Iterator[tuple[list[Variant], Sequence[Readout]]]:
    """Variants, and the readouts to take them by."""
    if factor == "temperature":
        names = [readout.name for readout in _named(readouts, "text", "constrained")]
        for value in TEMPERATURES if names else ():
            if value != choices.settings.temperature:
                update = {"readout": names, "temperature": value} | (
                    {} if value else {"repeats": 1}
                )
                own = choose_readouts(choices.task, choices.settings.model_copy(update=update))
                yield [replace(choices.base, factor=factor, name=f"temperature-{value:g}")], own
    elif factor == "options":
        # "None of these" means nothing where the other options are hidden.
        yield choices.variants(factor), [r for r in readouts if r.form == "asked"]
    else:
        yield choices.variants(factor), readouts


def _shown(prompt: Prompt) -> object:
    """What the model is given. Hidden options are scored one by one, so they have no order."""
    return frozenset(prompt.candidates) or (prompt.context, prompt.labels and prompt.order)


def _arm(trial: Trial) -> tuple[object, str]:
    return trial.factors["variant"], trial.readout.form


def _that_differ(trials: list[Trial], usual: dict[tuple[str, Form], object]) -> list[Trial]:
    """A variant that shows every item as the baseline does would be a check that cannot fail."""
    differ = set()
    for trial in trials:
        baseline = usual[trial.prompt.item.id, trial.readout.form]
        if _arm(trial) not in differ and _shown(trial.prompt) != baseline:
            differ.add(_arm(trial))
    return [trial for trial in trials if _arm(trial) in differ]


def _in_other_orders(
    kept: list[Trial], variants: Sequence[Variant], readouts: Sequence[Readout], choices: Choices
) -> list[Trial]:
    live = {name for name, form in map(_arm, kept) if form == "asked"} - {SHIFTED, MOVED}
    crossed = [replace(v, order=n) for v in variants if v.name in live for n in choices.rotations]
    listing = [readout for readout in readouts if readout.form == "asked"]
    return list(cross(choices.task, crossed, listing, choices.settings))
