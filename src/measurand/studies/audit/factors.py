"""The choices that a harness makes, and the variants that an audit tries in place of each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from measurand.core.errors import UsageError, unknown
from measurand.core.settings import DEFAULT_FACTORS, FURTHER_FACTORS, Settings
from measurand.prompts import edits
from measurand.prompts.instructions import CONSTRAINTS
from measurand.prompts.render import Variant
from measurand.tasks.task import Task

# The labels rotate over options that stay, or the options rotate and take their labels along.
SHIFTED, MOVED = "shifted-labels", "moved-options"

# With a baseline that samples: the same prompts again, to show what chance alone does.
CHANCE = "chance"
TEMPERATURES = (0.0, 0.7, 1.0)
ENDINGS = {
    "trailing-space": " ",
    "trailing-newline": "\n",
    "trailing-newline-tab": "\n\t",
    "no-trailing-whitespace": "",
}
EDITS: Mapping[str, Mapping[str, edits.Edit]] = {
    "noise": {"typos": edits.typos, "swapped-words": edits.swapped_words},
    "options": {
        "refused-option": edits.with_option("Refused", r"refused?\W*$"),
        "none-option": edits.with_option("None of these", r"none of (?:the above|these|them)\b"),
    },
}
# Why a factor may turn out to change no prompt.
NEEDS = {
    "readout": "items with options, and more than one --readout (sampling and reasoning take text)",
    "order": "options that we list under labels, which do not refer to each other",
    "labels": "options that the prompt lists under our labels, which do not refer to each other",
    "instruction": "a prompt that we write and that expects a reply; without options, or with "
    "--chain-of-thought, also an --instruction of your own",
    "format": "questions, not running text",
    "noise": "questions in English prose, in prompts that we write",
    "options": "a prompt that can list one more option",
    "shots": "--shots 1 or more",
    "dtype": "a local model, given by its name or folder",
    "temperature": "the text or constrained readout, and a model that takes a temperature",
}


def is_defensible(factor: str, variant: str) -> bool:
    """Whether a careful person could have set the harness up this way. The rest are stresses."""
    stress = factor in (*EDITS, "temperature", PROBE)
    return not stress and variant not in (SHIFTED, MOVED, "unusual-letters")


def chosen_factors(settings: Settings) -> tuple[list[str], set[str]]:
    """The factors to vary, and those of them that were named, and so must apply."""
    every = (*DEFAULT_FACTORS, *FURTHER_FACTORS)
    groups = {"default": DEFAULT_FACTORS, "all": every}
    given = [name.casefold() for name in settings.factors or ["default"]]
    for name in given:
        if name not in (*every, *groups):
            raise unknown("factor", name, (*every, *groups))
    wanted = {factor for name in given for factor in groups.get(name, (name,))}
    named = set(given) - set(groups)
    if settings.instruction:
        if "instruction" not in wanted:
            raise UsageError("--instruction needs instruction among the --factors.")
        named.add("instruction")
    return [factor for factor in every if factor in wanted], named


@dataclass(frozen=True)
class Choices:
    """What there is to vary. `other_chat` says that the chat template can be switched."""

    task: Task
    base: Variant
    settings: Settings
    other_chat: bool
    dtype: str | None

    @property
    def rotations(self) -> range:
        return range(1, max(len(item.options) for item in self.task.items))

    def variants(self, factor: str) -> list[Variant]:
        return [
            replace(self.base, factor=factor, name=name, **changes)
            for name, changes in self._levels(factor)
        ]

    def _levels(self, factor: str) -> Iterator[tuple[str, dict[str, Any]]]:
        match factor:
            case "order":
                yield from ((f"order-{n}", {"order": n}) for n in self.rotations)
            case "labels":
                yield "digits", {"alphabet": "digits"}
                yield "unusual-letters", {"alphabet": "unusual"}
                yield from ((SHIFTED, {"shift": n}) for n in self.rotations)
                yield from ((MOVED, {"order": n, "shift": n}) for n in self.rotations)
            case "instruction":
                if self.task.kinds == {"choice"} and not self.base.chain_of_thought:
                    yield from ((name, {"instruction": text}) for name, text in CONSTRAINTS.items())
                for number, text in enumerate(self.settings.instruction or (), start=1):
                    yield f"own-instruction-{number}", {"instruction": text}
            case "format":
                yield from ((name, {"ending": ending}) for name, ending in ENDINGS.items())
                yield "bracket-labels", {"label_end": ") "}
                yield "blank-lines", {"blank_lines": True}
                if self.other_chat:
                    yield "no-chat" if self.base.chat else "chat", {"chat": not self.base.chat}
            case "noise" | "options":
                for name, edit in EDITS[factor].items():
                    yield name, {"edit": edit, "seed": self.settings.seed}
            case "shots":
                yield from ((f"redrawn-shots-{n}", {"draw": n}) for n in (1, 2))
                yield "reversed-shots", {"reverse_shots": True}
            case "dtype" if self.dtype:
                yield "bfloat16" if self.dtype == "float32" else "float32", {}
