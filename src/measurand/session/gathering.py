"""All that a session has gathered so far, and the run that it makes."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import repeat
from typing import Any
from uuid import uuid4

import polars as pl

from measurand.core.records import Finding, Reading, Run
from measurand.runs import folder
from measurand.runs.observations import READERS, tabulate
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.call import CommandCall
from measurand.session.grading import Grading
from measurand.session.models import cautions, described
from measurand.session.thinking import switch_findings, thinking_shown

_READER_NAMES: dict[type, str] = {kind: name for name, kind in READERS.items()}


@dataclass
class Gathering:
    """`rounds` are the observations, `facts` go into the manifest, and `tables` beside it."""

    call: CommandCall
    models: list[Model] = field(default_factory=list)
    grading: Grading | None = None
    rounds: list[pl.DataFrame] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    notes: list[Finding] = field(default_factory=list)
    _readers: dict[str, str] = field(default_factory=dict)
    _factors: dict[str, object] = field(default_factory=dict)
    _token: str = field(default_factory=lambda: uuid4().hex)

    def add_round(
        self, model: Model, trials: Sequence[Trial], readings: Sequence[Reading]
    ) -> pl.DataFrame:
        table = tabulate(repeat(model.name), trials, readings).with_columns(
            pl.col("trial") + sum(earlier.height for earlier in self.rounds),
            round=pl.lit(model.rounds, pl.Int32),
        )
        if self.grading:
            table = self.grading.without_unmeasured(table)
        if not model.rounds:
            model.notes += switch_findings(model.settings.thinking, table)
        model.rounds += 1
        self.rounds.append(table)
        for trial in trials:
            self._factors |= trial.factors
            if reader := _READER_NAMES.get(type(trial.readout)):
                self._readers[trial.readout.name] = reader
        return table

    def has_replies(self) -> bool:
        has_reply = (pl.col("status") != "failed") | pl.col("response").is_not_null()
        return any(table.select(has_reply.any()).item() for table in self.rounds)

    def is_panel(self) -> bool:
        """Whether results go by model. One model at several precisions is still one."""
        return len(self._by_name()) > 1 or any(model.label for model in self.models)

    def as_run(self, study: str, observations: pl.DataFrame | None) -> Run:
        if observations is None:
            observations = pl.concat(self.rounds, how="diagonal_relaxed")
        design = {"command": self.call.command, "study": study, **self._model_facts(), **self.facts}
        if "about" in design and self.rounds and not self.is_panel():
            design["about"] = self._with_thinking(design["about"])
        design.setdefault("call", self.call.recorded())
        design.setdefault("files", self.call.file_hashes())
        manifest = folder.new_manifest(design, outcome=self._outcome(observations))
        # A retry may change the notes, and is still the same run.
        notes = [*map(asdict, self._all_notes()), *self.facts.get("notes", ())]
        manifest |= {"notes": notes, "tables": list(self.tables)}
        return Run(manifest, observations, dict(self.tables))

    def _with_thinking(self, about: dict[str, str]) -> dict[str, str]:
        """A study describes itself before it asks, when that is not yet known."""
        thinking = thinking_shown(self.models[0], pl.concat(self.rounds, how="diagonal_relaxed"))
        if thinking is None:
            return about
        return about | {"subtitle": f"{about['subtitle']}, thinking {thinking}".removeprefix(", ")}

    def _by_name(self) -> dict[str, Model]:
        by_name: dict[str, Model] = {}
        for model in self.models:
            by_name.setdefault(model.name, model)
        return by_name

    def _model_facts(self) -> dict[str, Any]:
        if not self.rounds:
            return {}
        first, settings = self.models[0], self.call.settings
        facts = {
            "model": described(first.backend),
            "settings": settings.model_dump(include=set(self.call.setting_names)),
            "chat": first.chat,
            "seed": settings.seed,
            "readers": self._readers,
            "factors": list(self._factors),
            "frames": first.layouts,
        }
        if first.readout:
            facts["readout"] = first.readout
        if self.is_panel():
            facts["models"] = {name: described(x.backend) for name, x in self._by_name().items()}
            facts["frames"] = {name: model.layouts for name, model in self._by_name().items()}
        return facts

    def _all_notes(self) -> Iterator[Finding]:
        yield from self.notes
        yield from (note for model in self.models for note in model.notes)
        for name, model in self._by_name().items():
            yield from cautions(model.backend, **({"model": name} if self.is_panel() else {}))
        if self.grading:
            yield from self.grading.findings

    def _outcome(self, observations: pl.DataFrame) -> object:
        """What tells two runs apart when their manifests cannot. A retry must not."""
        kept = [table.hash_rows().sum() for table in self.tables.values()]
        if not self.rounds:
            return observations.hash_rows().sum(), kept
        # A model in memory may have changed unseen, and a new run must not replace an earlier one.
        if not all(model.backend.cacheable for model in self.models):
            return self._token
        # A task built in Python may change its grader, and nothing that a manifest names.
        scores = ["score"] if self.call.has_inputs_in_memory() else []
        return self.rounds[0].select("prompt", "messages", *scores).hash_rows().sum(), kept
