"""An audit's trials: the baseline, and then one factor at a time, on the same items."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from measurand.backends.protocol import Lack
from measurand.core.errors import UsageError
from measurand.core.records import Prompt
from measurand.core.settings import Settings
from measurand.prompts.edits import content_free
from measurand.prompts.render import Form, Variant
from measurand.readouts import READOUTS, USUAL, choose_readouts
from measurand.readouts.base import Readout
from measurand.runs.runner import Trial
from measurand.studies.audit.factors import (
    CHANCE,
    MOVED,
    NEEDS,
    PROBE,
    SHIFTED,
    TEMPERATURES,
    Choices,
    chosen_factors,
)
from measurand.session.design import cross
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
    wanted = [
        name
        for name, entry in READOUTS.items()
        if "choice" in entry.kinds and "shots" in entry.uses
    ]
    wanted = wanted if "readout" in chosen_factors(settings)[0] else list(USUAL)
    readouts = tuple(name for name in wanted if name not in task.ruled_out) or task.readouts
    ruled_out = {**task.ruled_out, "perplexity": "an audit asks its questions"}
    return replace(task, readouts=readouts, ruled_out=ruled_out)


def design(
    choices: Choices, readouts: Sequence[Readout], lack: Callable[[Trial], Lack | None]
) -> Design:
    """`lack` says why the back end cannot take a trial."""
    task, settings = choices.task, choices.settings
    factors, named = chosen_factors(settings)
    baseline = list(cross(task, [choices.base], readouts, settings))
    usual = {(trial.prompt.item.id, trial.readout.form): _shown(trial.prompt) for trial in baseline}
    trials, skipped = list(baseline), dict[str, str]()
    for factor in factors:
        varied: list[Trial] = []
        crossing = settings.full and any(trial.factors["factor"] == "order" for trial in trials)
        for variants, own in _arms(factor, choices, readouts):
            asked = _rendered(factor, variants, own, choices)
            asked, beyond = _within_reach(asked, lack)
            skipped |= beyond
            if factor not in ("dtype", "temperature"):
                asked = _that_differ(asked, usual)
            varied += asked + (_in_other_orders(asked, variants, own, choices) if crossing else [])
        # A prompt that writes labels of its own ignores ours, and its answers would be misread.
        if factor == "labels" and all(trial.factors["variant"] != SHIFTED for trial in varied):
            varied = []
        if not (len({r.name for r in readouts}) > 1 if factor == "readout" else varied):
            if factor in named:
                raise UsageError(
                    f"The factor {factor} changes nothing on {task.name}: it needs {NEEDS[factor]}."
                )
            skipped[factor] = NEEDS[factor]
        elif factor == "order":
            probe = replace(choices.base, factor=PROBE, name=PROBE, edit=content_free)
            varied += _rendered(PROBE, [probe], _named(readouts, "first-token"), choices)
        trials += varied
    if settings.temperature and len(trials) > len(baseline):
        again = _writing(readouts, choices, seed=settings.seed + 1)
        trials += cross(
            task, [replace(choices.base, factor=CHANCE, name="resampled")], again, settings
        )
    return Design(trials, skipped)


def _rendered(
    factor: str, variants: Sequence[Variant], readouts: Sequence[Readout], choices: Choices
) -> list[Trial]:
    try:
        return list(cross(choices.task, variants, readouts, choices.settings))
    except Exception:  # A user's prompt may not cope with one more option, or with blank fields.
        if factor in ("options", PROBE):
            return []
        raise


def _within_reach(
    trials: list[Trial], lack: Callable[[Trial], Lack | None]
) -> tuple[list[Trial], dict[str, str]]:
    """The trials that the back end can take, and what the other variants would need."""
    arms = {(trial.factors["variant"], trial.readout.name): trial for trial in trials}
    lacks = {arm: found for arm, trial in arms.items() if (found := lack(trial))}
    kept = [t for t in trials if (t.factors["variant"], t.readout.name) not in lacks]
    live = {variant for variant, _ in arms.keys() - lacks.keys()}
    return kept, {
        f"{variant} by {readout}" if variant in live else str(variant): f"a server with {why.what}"
        for (variant, readout), why in lacks.items()
    }


def _writing(readouts: Sequence[Readout], choices: Choices, **changes: float) -> list[Readout]:
    """Those of the readouts that write, built again with other settings."""
    names = [readout.name for readout in _named(readouts, "text", "constrained")]
    settings = choices.settings.model_copy(update={"readout": names, **changes})
    return choose_readouts(choices.task, settings) if names else []


def _named(readouts: Iterable[Readout], *names: str) -> list[Readout]:
    return [readout for readout in readouts if readout.name in names]


def _arms(
    factor: str, choices: Choices, readouts: Sequence[Readout]
) -> Iterator[tuple[list[Variant], Sequence[Readout]]]:
    """Variants, and the readouts to take them by."""
    if factor == "temperature":
        for value in TEMPERATURES:
            if value != choices.settings.temperature:
                repeats = choices.settings.repeats if value else 1
                own = _writing(readouts, choices, temperature=value, repeats=repeats)
                yield [replace(choices.base, factor=factor, name=f"temperature-{value:g}")], own
    elif factor == "options":
        # "None of these" means nothing where the other options are hidden.
        yield choices.variants(factor), [r for r in readouts if r.form == "asked"]
    else:
        yield choices.variants(factor), readouts


def _shown(prompt: Prompt) -> object:
    """What the model is given. Hidden options are scored one by one, so they have no order."""
    return frozenset(prompt.candidates) or prompt.context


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
    arms = {(trial.factors["variant"], trial.readout.name) for trial in kept}
    crossed = [replace(v, order=n) for v in variants if v.name in live for n in choices.rotations]
    listing = [readout for readout in readouts if readout.form == "asked"]
    trials = cross(choices.task, crossed, listing, choices.settings)
    return [trial for trial in trials if (trial.factors["variant"], trial.readout.name) in arms]
