"""What a factor of an audit is. The built-in ones are in factors.py."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from measurand.core.fields import TEXT, TEXTS, Rule, check_fields, instance, optional
from measurand.core.settings import Settings
from measurand.prompts.render import Variant

if TYPE_CHECKING:
    from measurand.tasks.task import Task

# Each variant's name, and what it changes.
Changes = Iterable[tuple[str, Mapping[str, Any]]]
# The settings that a variant may change, beside the fields of a `Variant`.
SAMPLING_SETTINGS = ("temperature", "top_p", "repeats")
# For these, the model is opened again.
REOPENING_SETTINGS = ("dtype", "thinking")
VARIABLE_SETTINGS = (*SAMPLING_SETTINGS, *REOPENING_SETTINGS)


@dataclass(frozen=True)
class Baseline:
    """The set-up that an audit varies.

    Attributes:
        task: With only the items to ask.
        variant: How `run` would show them.
        settings: Those of the command.
        instructions: The user's, from --instruction.
        can_switch_chat: Whether the items can be asked both with and without a chat template.
        dtype: The model's precision, if it can be loaded again in another.
        other_thinking: "on" or "off", if that changes whether the model thinks.
        can_switch_tools: Whether tools can be offered both through an interface and as text.
    """

    task: "Task"
    variant: Variant
    settings: Settings
    instructions: Sequence[str]
    can_switch_chat: bool
    dtype: str | None
    other_thinking: str | None = None
    can_switch_tools: bool = False

    @property
    def rotations(self) -> range:
        return range(1, max(len(item.options) for item in self.task.items))


@dataclass(frozen=True)
class Factor:
    """One choice that a harness makes, and the variants that an audit tries in its place.

    Args:
        name: What --factors calls it.
        variants: Takes the `Baseline`, and gives each variant's name and a dict of its changes:
            `system`, `instruction`, `prefill`, `chat`, `ending`, `edit`, `temperature` or `top_p`.
            An `edit(item, seed)` returns the item reworded, with its id, its key and the order of
            its options kept. A variant that changes no prompt and no setting is dropped.
        code: That of its finding, which --tolerance and --fail-on take. None for no finding.
        advice: What the finding says to do if the answers move.
        tolerance: How far a variant may move the score, or any answer's share, from 0 to 1.
        needs: Completes "it needs ...", for a task on which it changes nothing.
        default: Whether an audit varies it unasked. Another package's never is.
        stress: Whether its variants are stress tests, which no careful person would choose, and
            which therefore stay out of the range of scores.
        stress_variants: The names of those that are, if only some are.
        changes_items: Whether it alters the items. One that it leaves as it was is no evidence.
        adds_options: Whether it offers more options, which only a prompt that lists them can show.
    """

    name: str
    variants: Callable[[Baseline], Changes]
    _: KW_ONLY
    code: str | None
    advice: str = ""
    tolerance: float = 0.05
    needs: str = "a prompt that it can change"
    default: bool = False
    stress: bool = False
    stress_variants: Sequence[str] = ()
    changes_items: bool = False
    adds_options: bool = False

    def __post_init__(self) -> None:
        check_fields(self, _RULES)

    def described(self) -> dict[str, Any]:
        """For a manifest, so that the analysis does not need the package that offered it."""
        return {name: value for name, value in vars(self).items() if name != "variants"}


def is_defensible(factors: Mapping[str, Factor], factor: str, variant: str) -> bool:
    """The baseline, and its second sample, are no factors and are defensible."""
    if factor not in factors:
        return True
    return not factors[factor].stress and variant not in factors[factor].stress_variants


_NAME = Rule(
    "small letters, digits and hyphens",
    lambda name: isinstance(name, str) and bool(re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name)),
)
_SWITCH = instance(bool, "True or False")
_RULES = {
    "name": _NAME,
    "variants": Rule("a function of the baseline", callable),
    "code": optional(_NAME),
    "tolerance": Rule("a share between 0 and 1", lambda x: isinstance(x, float) and 0 < x < 1),
    "stress_variants": TEXTS,
    **dict.fromkeys(("advice", "needs"), TEXT),
    **dict.fromkeys(("default", "stress", "changes_items", "adds_options"), _SWITCH),
}
