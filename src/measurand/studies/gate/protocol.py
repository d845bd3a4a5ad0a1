"""What a protocol file may hold. docs/reference/inputs.md describes each key."""

from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from measurand.backends.served.address import api_of
from measurand.core.secrets import MASK, masked_url, secret_parameters
from measurand.core.settings import Dtype
from measurand.files.documents import PlainLoader, parse_document

Stage = Literal["stimuli", "fitting", "confirmation"]
STAGES: tuple[Stage, ...] = ("stimuli", "fitting", "confirmation")
MOST_PASSES = 200_000
# Ideals that differ by less are one magnitude, written with other rounding.
SAME_MAGNITUDE = 1e-4


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class ModelEntry(_Section):
    name: str
    base_url: str | None = None
    model_version: str | None = None
    extra_body: dict[str, JsonValue] | None = None

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        if url and any(value != MASK for _, value in secret_parameters(url)):
            raise ValueError(
                f"a protocol is stored and shared, so write {masked_url(url)} here, and give the "
                "whole URL as --base-url"
            )
        return url


class Stimulus(_Section):
    """Any further keys are variables of the prompt."""

    model_config = ConfigDict(extra="allow")

    id: str | None = None
    ideal: float


class Calibration(_Section):
    method: Literal["isotonic", "linear"] = "isotonic"
    within: list[str] = []


class ReadoutSection(_Section):
    kind: Literal["first-token", "whole-string", "number", "probe"] = "first-token"
    positive: str | None = None
    negative: str | None = None
    value: str = "number"
    max_tokens: int = Field(default=24, ge=1)
    depth: float = Field(default=0.75, gt=0, le=1)
    calibration: Calibration | None = None

    @property
    def compares(self) -> bool:
        return self.kind in ("first-token", "whole-string")

    @property
    def fitted(self) -> bool:
        return self.kind == "probe" or self.calibration is not None

    @property
    def name(self) -> str:
        return self.kind + ("-calibrated" if self.calibration else "")

    @model_validator(mode="after")
    def _has_its_keys(self) -> Self:
        if self.kind == "probe":
            keys = {"kind", "depth"}
        elif self.kind == "number":
            keys = {"kind", "value", "max_tokens", "calibration"}
        else:
            keys = {"kind", "positive", "negative", "calibration"}
        if stray := sorted(self.model_fields_set - keys):
            raise ValueError(f"{stray[0]!r} does nothing for the kind {self.kind}")
        if self.compares and not (self.positive and self.negative):
            raise ValueError(f"the kind {self.kind} needs 'positive' and 'negative'")
        return self


class Gates(_Section):
    high_margin: float = Field(default=0.693, gt=0)
    high_margin_accuracy: float = Field(default=0.98, ge=0, le=1)
    ratio_correlation: float = Field(default=0.95, ge=-1, le=1)
    cross_correlation: dict[str, Annotated[float, Field(ge=-1, le=1)]] = {}
    nuisance_ratio: float = Field(default=0.25, gt=0)
    least_signal: float = Field(default=0.001, gt=0)


def _named(levels: Any) -> Any:
    """A level in a list goes by its value."""
    if isinstance(levels, list) and len(set(map(str, levels))) < len(levels):
        raise ValueError("a level is given twice")
    return {str(level): level for level in levels} if isinstance(levels, list) else levels


def _model(entry: Any) -> Any:
    return {"name": entry} if isinstance(entry, str) else entry


FactorLevels = Annotated[dict[str, JsonValue], BeforeValidator(_named), Field(min_length=2)]
Stimuli = Annotated[list[Stimulus], Field(min_length=3)]


class Protocol(_Section):
    format: Literal[1, "1"] = 1
    name: str = "protocol"
    parent: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")
    models: list[Annotated[ModelEntry, BeforeValidator(_model)]] = Field(min_length=1)
    dtype: Dtype = "float32"
    chat: bool = True
    system: str | None = None
    prompt: str
    prefill: str | None = None
    readout: ReadoutSection
    factors: dict[str, FactorLevels] = {}
    corrected_factors: dict[str, FactorLevels] = {}
    gates: Gates = Gates()
    selection: Literal["lowest-nuisance", "highest-correlation", "first"] = "lowest-nuisance"
    stimuli: Stimuli
    confirmation: Stimuli
    fitting: list[Stimulus] = []

    @property
    def levels(self) -> dict[str, dict[str, JsonValue]]:
        return self.factors | self.corrected_factors

    @property
    def passes_a_stimulus(self) -> int:
        return prod(map(len, self.levels.values()))

    @property
    def level_columns(self) -> list[str]:
        return [f"level_{name}" for name in self.levels]

    @property
    def labels(self) -> list[str]:
        """A model goes by its name, with the revision or the server only where that is shared."""
        short = [x.name if api_of(x.name) else x.name.partition("@")[0] for x in self.models]
        full = [" ".join(filter(None, [x.name, x.base_url, x.model_version])) for x in self.models]
        return [a if short.count(a) == 1 else b for a, b in zip(short, full, strict=True)]

    def of(self, stage: Stage) -> dict[str, Stimulus]:
        """By id. One with none goes by its stage and its place."""
        stimuli: list[Stimulus] = getattr(self, stage)
        return {x.id or f"{stage}-{n}": x for n, x in enumerate(stimuli, start=1)}

    def asked_for(self, stage: Stage) -> list[Stage]:
        """The screen also asks any fitting stimuli."""
        return ["fitting", stage] if stage == "stimuli" else [stage]

    def variables(self, stimulus: Stimulus, levels: Sequence[str]) -> dict[str, Any]:
        """The ideal is no variable, so that a prompt cannot give it away."""
        factors = zip(self.levels.items(), levels, strict=True)
        chosen = {name: values[level] for (name, values), level in factors}
        return chosen | (stimulus.model_extra or {})

    @model_validator(mode="after")
    def _is_a_test(self) -> Self:
        for label in self.labels:
            if self.labels.count(label) > 1:
                raise ValueError(f"'models' lists {label} twice")
        problems = [*self._factor_problems(), *self._stimulus_problems(), *self._fitting_problems()]
        if problems:
            raise ValueError(problems[0])
        return self

    def _factor_problems(self) -> Iterable[str]:
        if "{{" in f"{self.system}{self.prefill}":
            yield "'system' and 'prefill' are plain text, and take no variables"
        if not self.levels:
            yield "name at least one nuisance under 'factors' or 'corrected_factors'"
        for name in self.factors.keys() & self.corrected_factors.keys():
            yield f"{name!r} is under both 'factors' and 'corrected_factors'"
        for name in self.levels:
            if not name.isidentifier() or name == "number":
                yield f"the factor {name!r} needs a name that Jinja can use, such as word_order"
        for name in self.gates.cross_correlation.keys() - self.factors.keys():
            yield f"gates.cross_correlation names {name!r}, which is not under 'factors'"
        for name in self.readout.calibration.within if self.readout.calibration else ():
            if name not in self.levels:
                yield f"readout.calibration.within names {name!r}, which is no factor"

    def _stimulus_problems(self) -> Iterable[str]:
        count = sum(len(getattr(self, stage)) for stage in STAGES)
        if (passes := count * self.passes_a_stimulus) > MOST_PASSES:
            yield f"the design has {passes:,} passes, and the limit is {MOST_PASSES:,}"
        if len({name for stage in STAGES for name in self.of(stage)}) < count:
            yield "two stimuli have the same id"
        for stage in STAGES:
            for name, stimulus in self.of(stage).items():
                for clash in self.levels.keys() & (stimulus.model_extra or {}).keys():
                    yield f"{clash!r} is both a factor and a field of the stimulus {name}"
            ideals = [stimulus.ideal for stimulus in self.of(stage).values()]
            if stage != "fitting" and len(set(ideals)) < 3:
                yield f"'{stage}' needs three different ideals or more: any two lie on a line"
            if stage != "fitting" and max(map(abs, ideals)) < self.gates.high_margin:
                yield f"no ideal under '{stage}' reaches gates.high_margin, so accuracy is untested"

    def _fitting_problems(self) -> Iterable[str]:
        if self.readout.fitted and len({abs(stimulus.ideal) for stimulus in self.fitting}) < 3:
            yield "this readout is fitted, so it needs stimuli of three magnitudes under 'fitting'"
        if self.fitting and not self.readout.fitted:
            yield "'fitting' does nothing without a probe or a calibration"
        judged = self.of("stimuli") | self.of("confirmation")
        for name, stimulus in self.of("fitting").items():
            for other, judged_stimulus in judged.items():
                if abs(abs(stimulus.ideal) - abs(judged_stimulus.ideal)) < SAME_MAGNITUDE:
                    yield (
                        f"the fitting stimulus {name} has the magnitude of {other}, on which the "
                        "fit is judged. Give it another"
                    )


def parse_protocol(path: Path, text: str) -> Protocol:
    sections: dict[str, type[BaseModel]] = {
        "models": ModelEntry,
        "readout": ReadoutSection,
        "calibration": Calibration,
        "gates": Gates,
    }
    return parse_document(path, text, Protocol, sections, PlainLoader)
