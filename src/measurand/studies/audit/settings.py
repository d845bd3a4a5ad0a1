"""The settings that only an audit takes."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from measurand.core.budget import BUDGET_HELP, as_texts
from measurand.core.settings import WITH_COMMAS, Settings, setting
from measurand.studies.audit.factors import FACTORS

AUDIT_SAMPLE = 100


def _names(*, default: bool) -> str:
    return ", ".join(name for name, factor in FACTORS.items() if factor.default == default)


class AuditSettings(Settings):
    factors: Annotated[
        list[str] | None,
        WITH_COMMAS,
        setting(
            "Audit",
            f"What to vary, with commas. Default: {_names(default=True)}. "
            f"On request: {_names(default=False)}, another package's, or all.",
        ),
    ] = None
    full: Annotated[
        bool,
        setting(
            "Audit",
            f"Every item, not a sample of {AUDIT_SAMPLE}, and every variant in every option order.",
        ),
    ] = False
    settle: Annotated[
        bool,
        setting("Audit", "Ask more items, in rounds, until each check has passed or failed."),
    ] = False
    budget: Annotated[
        list[str] | None,
        BeforeValidator(as_texts),
        setting("Audit", BUDGET_HELP),
    ] = None
    instruction: Annotated[
        list[str] | None,
        BeforeValidator(lambda x: [x] if isinstance(x, str) else x),
        setting("Audit", "An instruction of your own, to try beside ours. Repeat it for several."),
    ] = None
    tolerance: Annotated[
        list[str] | None,
        WITH_COMMAS,
        BeforeValidator(
            lambda x: [f"{k}={v}" for k, v in x.items()] if isinstance(x, Mapping) else x
        ),
        setting("Audit", "How large a flaw may be, as in order-bias=0.1. Use commas for several."),
    ] = None
    fail_on: Annotated[
        list[str] | None,
        WITH_COMMAS,
        setting(
            "Audit",
            "Exit with 1 if these findings fail: codes with commas, or any. "
            "Add warn or undetermined to be stricter.",
        ),
    ] = None

    @model_validator(mode="after")
    def _settles_one_way(self) -> Self:
        if self.budget and not self.settle:
            raise ValueError("--budget limits --settle. Give that too")
        if self.full and self.settle:
            raise ValueError("--full asks every item, and --settle only those it needs. Give one")
        return self
