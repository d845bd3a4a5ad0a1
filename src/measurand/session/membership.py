"""What a run shares with the other runs of its experiment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from measurand.backends.spending import Allowance
from measurand.core.settings import Settings


@dataclass(frozen=True)
class Membership:
    """`facts` go into the run's manifest. The caps are on all the runs together.

    Each run adds its own to `allowances`, after those of the earlier runs. `trusted_names` are the
    only names that may cause an import, where a file has named others. `vet` is shown a run's
    model, settings and tasks' judges before any is opened. With `needs_keys`, a dry run is the
    check before a real one.
    """

    facts: Mapping[str, Any] = field(default_factory=dict)
    max_requests: int | None = None
    max_cost: float | None = None
    allowances: list[Allowance] = field(default_factory=list)
    trusted_names: set[str] | None = None
    vet: Callable[[object, Settings, Sequence[object]], None] | None = None
    needs_keys: bool = False

    def allowance(self, own: Allowance) -> Allowance:
        """One that allows no request, as in a dry run, stays so."""
        shared = Allowance(
            0 if own.most == 0 else self.max_requests or own.most,
            self.max_cost or own.most_cost,
            own.prices,
            own.model_name,
            earlier=[account for allowance in self.allowances for account in allowance.accounts],
        )
        self.allowances.append(shared)
        return shared
