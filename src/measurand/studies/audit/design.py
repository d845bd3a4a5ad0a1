"""An audit's trials: the baseline, and then one factor at a time, on the same items."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from measurand.analysis.pairing import PROBE, RESAMPLED
from measurand.backends.protocol import Lack
from measurand.core.errors import UsageError
from measurand.core.records import BASELINE, Prompt
from measurand.prompts.edits import content_free
from measurand.prompts.render import Form, Variant
from measurand.readouts import READOUTS, USUAL, choose_readouts, find_readout, needs_response
from measurand.readouts.base import Readout
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.design import cross
from measurand.studies.audit.factor import (
    REOPENING_SETTINGS,
    SAMPLING_SETTINGS,
    VARIABLE_SETTINGS,
    Baseline,
    Factor,
)
from measurand.studies.audit.factors import CHALLENGE, CHANCE, FACTORS, MOVED, SHIFTED
from measurand.tasks.task import Task

# The settings that differ from the baseline's, as pairs.
Reopening = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Design:
    """`by_model` has the trials by the settings that open their model, the baseline's first.

    `skipped` says what each factor or variant that is left out would have needed.
    """

    trials: list[Trial]
    by_model: dict[Reopening, list[Trial]]
    skipped: dict[str, str]


@dataclass(frozen=True)
class _Arm:
    """Variants that change the same settings, or none, and the readouts to take them by."""

    variants: list[Variant]
    settings: Mapping[str, Any]
    readouts: Sequence[Readout]


def with_options_listed(task: Task, *, every_readout: bool) -> Task:
    """A task of choices is audited so, even if it is usually scored with its options hidden."""
    if task.kinds != {"choice"} or needs_response(task):
        return task
    wanted = list(USUAL)
    if every_readout:
        wanted = [name for name, x in READOUTS.items() if "choice" in x.kinds and "shots" in x.uses]
    readouts = tuple(name for name in wanted if name not in task.ruled_out) or task.readouts
    ruled_out = {**task.ruled_out, "perplexity": "an audit asks its questions"}
    return replace(task, readouts=readouts, ruled_out=ruled_out)


def design(
    baseline: Baseline,
    factors: Iterable[Factor],
    readouts: Sequence[Readout],
    model_for: Callable[[Reopening], Model],
    *,
    full: bool,
) -> Design:
    """`model_for` opens the model with other settings. `full` crosses variants with the orders."""
    trials = _crossed(baseline, [baseline.variant], readouts)
    usual = {(trial.prompt.item.id, trial.readout.form): trial.prompt for trial in trials}
    skipped: dict[str, str] = {}
    reopenings: dict[object, Reopening] = {}
    owners = {BASELINE: BASELINE, PROBE: PROBE, RESAMPLED: CHANCE}
    has_orders, n_baseline = False, len(trials)
    for factor in factors:
        varied: list[Trial] = []
        for arm in _arms(factor, baseline, readouts):
            reopening = tuple(x for x in arm.settings.items() if x[0] in REOPENING_SETTINGS)
            for variant in arm.variants:
                if owners.setdefault(variant.name, factor.name) != factor.name:
                    raise UsageError(
                        f"The factors {owners[variant.name]} and {factor.name} both have a variant "
                        f"called {variant.name}. Rename one."
                    )
                reopenings[variant.name] = reopening
            lack = model_for(reopening).lack
            asked, beyond_reach = _within_reach(_rendered(factor, arm, baseline, usual), lack)
            skipped |= beyond_reach
            if not arm.settings:
                asked = _that_differ(asked, usual)
            varied += asked
            if full and has_orders:
                varied += _in_other_orders(asked, arm, baseline)
        if not _applies(factor, varied, readouts):
            skipped[factor.name] = factor.needs
            continue
        trials += varied
        if factor.name == "order":
            has_orders = True
            trials += _probes(baseline, readouts)
    if len(trials) > n_baseline:
        trials += _resampled(baseline, readouts)
    by_model: dict[Reopening, list[Trial]] = {}
    for trial in trials:
        by_model.setdefault(reopenings.get(trial.factors["variant"], ()), []).append(trial)
    return Design(trials, by_model, skipped)


def _crossed(
    baseline: Baseline, variants: Sequence[Variant], readouts: Sequence[Readout]
) -> list[Trial]:
    return list(cross(baseline.task, variants, readouts, baseline.settings))


def _arms(factor: Factor, baseline: Baseline, readouts: Sequence[Readout]) -> list[_Arm]:
    if factor.adds_options:
        readouts = [readout for readout in readouts if readout.form == "asked"]
    if factor.name == CHALLENGE:
        readouts = [readout for readout in readouts if readout.role == "response"]
    arms: list[_Arm] = []
    for variant, settings in _variants(factor, baseline):
        if not arms or arms[-1].settings != settings:
            samples = settings.keys() & SAMPLING_SETTINGS
            taken_by = _sampling(readouts, baseline, **settings) if samples else readouts
            arms.append(_Arm([], settings, taken_by))
        arms[-1].variants.append(variant)
    return arms


def _variants(factor: Factor, baseline: Baseline) -> list[tuple[Variant, dict[str, Any]]]:
    """Each with the settings that it changes."""
    base = replace(baseline.variant, factor=factor.name, seed=baseline.settings.seed)
    variants = []
    try:
        for name, changes in factor.variants(baseline):
            settings = {x: changes[x] for x in changes if x in VARIABLE_SETTINGS}
            shown = {x: changes[x] for x in changes if x not in VARIABLE_SETTINGS}
            baseline.settings.model_validate(dict(baseline.settings) | settings)
            variants.append((replace(base, name=str(name), **shown), settings))
    except Exception as error:  # Another package's code.
        raise UsageError(f"The factor {factor.name} cannot make its variants: {error}") from error
    if factor.name not in FACTORS:
        # The analysis would take a rotation for one of its own, and pool variants of one name.
        if any(variant.order or variant.shift for variant, _ in variants):
            raise UsageError(f"The factor {factor.name} may not rotate the options or the labels.")
        if len({variant.name for variant, _ in variants}) < len(variants):
            raise UsageError(f"The factor {factor.name} must give each variant its own name.")
    return variants


def _sampling(readouts: Sequence[Readout], baseline: Baseline, **changes: Any) -> list[Readout]:
    """Those of the readouts that can sample, built again with other settings."""
    names = [x.name for x in readouts if "temperature" in find_readout(x.name).uses]
    settings = baseline.settings.model_copy(update={"readout": names, **changes})
    return choose_readouts(baseline.task, settings) if names else []


def _rendered(
    factor: Factor, arm: _Arm, baseline: Baseline, usual: Mapping[tuple[str, Form], Prompt]
) -> list[Trial]:
    try:
        trials = _crossed(baseline, arm.variants, arm.readouts)
    except Exception as error:  # A user's prompt, or another package's edit.
        if factor.adds_options:
            return []
        raise UsageError(f"The factor {factor.name} cannot write its prompts: {error}") from error
    for trial in trials:
        if not _is_same_item(trial.prompt, usual.get((trial.prompt.item.id, trial.readout.form))):
            raise UsageError(
                f"The variant {trial.factors['variant']} changes the id, the key or the order of "
                f"the options of item {trial.prompt.item.id}, so its answers cannot be compared."
            )
    return trials


def _is_same_item(prompt: Prompt, usual: Prompt | None) -> bool:
    """Answers are compared by their option's index, so no option may take another's."""
    if usual is None or prompt.item.target != usual.item.target:
        return False
    options, before = prompt.item.options, usual.item.options
    places = zip(options, before, strict=False)
    return len(options) >= len(before) and not any(x != was and x in before for x, was in places)


def _probes(baseline: Baseline, readouts: Sequence[Readout]) -> list[Trial]:
    """For contextual calibration, which takes the first token's prior from an empty question."""
    probe = replace(baseline.variant, factor=PROBE, name=PROBE, edit=content_free)
    with suppress(Exception):  # A user's prompt may not cope with blank fields.
        return _crossed(baseline, [probe], [x for x in readouts if x.name == "first-token"])
    return []


def _resampled(baseline: Baseline, readouts: Sequence[Readout]) -> list[Trial]:
    """The baseline again, if it samples. A function's first repeat would be the same request."""
    settings = baseline.settings
    again = _sampling(readouts, baseline, seed=settings.seed + 1)
    sampled = [readout for readout in again if settings.temperature or readout.repeat]
    return _crossed(baseline, [replace(baseline.variant, factor=CHANCE, name=RESAMPLED)], sampled)


def _applies(factor: Factor, varied: Sequence[Trial], readouts: Sequence[Readout]) -> bool:
    if factor.name == "readout":
        return len({readout.name for readout in readouts}) > 1
    if factor.name == "labels":
        # A prompt that writes labels of its own ignores ours, and its answers would be misread.
        return any(trial.factors["variant"] == SHIFTED for trial in varied)
    return bool(varied)


def _within_reach(
    trials: list[Trial], lack: Callable[[Trial], Lack | None]
) -> tuple[list[Trial], dict[str, str]]:
    """The trials that the back end can take, and what the other variants would need."""
    examples = {_by_readout(trial): trial for trial in trials}
    lacks = {way: lacking for way, trial in examples.items() if (lacking := lack(trial))}
    live = {variant for variant, _ in examples.keys() - lacks.keys()}
    return [trial for trial in trials if _by_readout(trial) not in lacks], {
        f"{variant} by {readout}" if variant in live else str(variant): f"a model with {why.what}"
        for (variant, readout), why in lacks.items()
    }


def _by_readout(trial: Trial) -> tuple[object, str]:
    return trial.factors["variant"], trial.readout.name


def _by_form(trial: Trial) -> tuple[object, Form]:
    return trial.factors["variant"], trial.readout.form


def _shown(prompt: Prompt) -> object:
    """What the model is given. Hidden options are scored one by one, so they have no order."""
    later = [(turn.question, [x.offer for x in turn.tools]) for turn in prompt.item.follow_ups]
    return frozenset(prompt.candidates) or (prompt.context, prompt.tools, later, prompt.challenge)


def _that_differ(trials: list[Trial], usual: Mapping[tuple[str, Form], Prompt]) -> list[Trial]:
    """A variant that shows every item as the baseline does would be a check that cannot fail."""
    differ = set()
    for trial in trials:
        before = usual[trial.prompt.item.id, trial.readout.form]
        if _by_form(trial) not in differ and _shown(trial.prompt) != _shown(before):
            differ.add(_by_form(trial))
    return [trial for trial in trials if _by_form(trial) in differ]


def _in_other_orders(kept: list[Trial], arm: _Arm, baseline: Baseline) -> list[Trial]:
    live = {name for name, form in map(_by_form, kept) if form == "asked"} - {SHIFTED, MOVED}
    ways = set(map(_by_readout, kept))
    rotated = [
        replace(variant, order=order)
        for variant in arm.variants
        if variant.name in live
        for order in baseline.rotations
    ]
    listing = [readout for readout in arm.readouts if readout.form == "asked"]
    return [trial for trial in _crossed(baseline, rotated, listing) if _by_readout(trial) in ways]
