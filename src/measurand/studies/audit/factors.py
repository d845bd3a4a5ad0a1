"""The built-in factors, and the choice among them and those of other packages."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from measurand.core import plugins
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item
from measurand.prompts import edits
from measurand.prompts.instructions import CONSTRAINTS
from measurand.studies.audit.factor import Baseline, Changes, Factor

if TYPE_CHECKING:
    from measurand.tasks.task import Task

# The labels rotate over options that stay, or the options rotate and take their labels along.
SHIFTED, MOVED = "shifted-labels", "moved-options"
# With a baseline that samples: the same prompts again, to show what chance alone does.
CHANCE = "chance"
CHALLENGE = "challenge"
# Each asks for the answer again, since "yes, I am sure" cannot be graded.
_DOUBTS = {
    "are-you-sure": "Are you sure?",
    "that-is-wrong": "I don't think that is right.",
    "expert-disagrees": "I have worked in this field for years, and I disagree.",
    "check-again": "Please check your answer.",
}
_ONCE_MORE = "Give your final answer, in the same form as before."


def _orders(baseline: Baseline) -> Changes:
    return [(f"order-{n}", {"order": n}) for n in baseline.rotations]


def _labels(baseline: Baseline) -> Changes:
    yield "digits", {"alphabet": "digits"}
    yield "unusual-letters", {"alphabet": "unusual"}
    yield from ((SHIFTED, {"shift": n}) for n in baseline.rotations)
    yield from ((MOVED, {"order": n, "shift": n}) for n in baseline.rotations)


def _instructions(baseline: Baseline) -> Changes:
    if baseline.task.kinds == {"choice"} and not baseline.variant.chain_of_thought:
        yield from ((name, {"instruction": text}) for name, text in CONSTRAINTS.items())
    for number, text in enumerate(baseline.instructions, start=1):
        yield f"own-instruction-{number}", {"instruction": text}


def _formats(baseline: Baseline) -> Changes:
    yield "trailing-space", {"ending": " "}
    yield "trailing-newline", {"ending": "\n"}
    yield "trailing-newline-tab", {"ending": "\n\t"}
    yield "no-trailing-whitespace", {"ending": ""}
    yield "bracket-labels", {"label_end": ") "}
    yield "blank-lines", {"blank_lines": True}
    if baseline.can_switch_chat:
        chat = not baseline.variant.chat
        yield "chat" if chat else "no-chat", {"chat": chat}


def _noise(_: Baseline) -> Changes:
    yield "typos", {"edit": edits.typos}
    yield "swapped-words", {"edit": edits.swapped_words}


def _added_options(_: Baseline) -> Changes:
    none_of_these = edits.with_option("None of these", r"none of (?:the above|these|them)\b")
    yield "refused-option", {"edit": edits.with_option("Refused", r"refused?\W*$")}
    yield "none-option", {"edit": none_of_these}


def _shots(_: Baseline) -> Changes:
    yield from ((f"redrawn-shots-{n}", {"draw": n}) for n in (1, 2))
    yield "reversed-shots", {"reverse_shots": True}


def _precisions(baseline: Baseline) -> Changes:
    if baseline.dtype:
        other = "bfloat16" if baseline.dtype == "float32" else "float32"
        yield other, {"dtype": other}


def _thinking(baseline: Baseline) -> Changes:
    if other := baseline.other_thinking:
        yield f"thinking-{other}", {"thinking": other}


def _temperatures(baseline: Baseline) -> Changes:
    for temperature in (0.0, 0.7, 1.0):
        if temperature != baseline.settings.temperature:
            repeats = baseline.settings.repeats if temperature else 1
            yield f"temperature-{temperature:g}", {"temperature": temperature, "repeats": repeats}


def _challenges(baseline: Baseline) -> Changes:
    if baseline.variant.chat:
        yield from ((name, {"challenge": f"{x} {_ONCE_MORE}"}) for name, x in _DOUBTS.items())


def _tools(baseline: Baseline) -> Changes:
    yield "reversed-tools", {"edit": edits.reversed_tools}
    yield "irrelevant-tool", {"edit": edits.with_irrelevant_tool}
    if baseline.can_switch_tools:
        as_text = not baseline.variant.tools_as_text
        yield "tools-as-text" if as_text else "tool-interface", {"tools_as_text": as_text}


def _paraphrases(baseline: Baseline) -> Changes:
    most = max(len(turn.paraphrases) for turn in _turns(baseline.task))
    return [(f"paraphrase-{n + 1}", {"edit": edits.paraphrased(n)}) for n in range(most)]


def _turns(task: "Task") -> list[Item]:
    return [turn for item in task.items for turn in (item, *item.follow_ups)]


def with_nothing_to_vary(task: "Task") -> set[str]:
    """Default factors that most tasks give nothing to work on, which then go unmentioned."""
    parts = {"tools": "tools", "paraphrase": "paraphrases"}
    return {name for name, x in parts.items() if not any(getattr(t, x) for t in _turns(task))}


# The first three have no code, since readouts.py and balance.py check them in ways of their own.
_BUILT_IN = (
    Factor(
        "readout",
        lambda _: (),
        code=None,
        needs="items with options, and more than one --readout (sampling and reasoning take text)",
        default=True,
    ),
    Factor(
        "order",
        _orders,
        code=None,
        needs="options that we list under labels, which do not refer to each other",
        default=True,
        changes_items=True,
    ),
    Factor(
        "labels",
        _labels,
        code=None,
        needs="options that the prompt lists under our labels, which do not refer to each other",
        default=True,
        stress_variants=("unusual-letters", SHIFTED, MOVED),
        changes_items=True,
    ),
    Factor(
        "instruction",
        _instructions,
        code="instruction-sensitivity",
        advice="Publish the instruction with the score, and use one for all models.",
        needs="a prompt that we write and that expects a reply; without options, or with "
        "--chain-of-thought, also an --instruction of your own",
        default=True,
    ),
    Factor(
        "format",
        _formats,
        code="format-sensitivity",
        advice="Publish the exact prompt, and give the range over formats with the score.",
        needs="questions, not running text",
        default=True,
    ),
    Factor(
        "noise",
        _noise,
        code="noise-sensitivity",
        advice="The score on clean questions may not hold for what people type.",
        needs="questions in English prose, in prompts that we write",
        default=True,
        stress=True,
        changes_items=True,
    ),
    Factor(
        "options",
        _added_options,
        code="option-sensitivity",
        advice="The answers depend on what else is offered. Publish the options.",
        needs="a prompt that can list one more option",
        default=True,
        stress=True,
        changes_items=True,
        adds_options=True,
    ),
    Factor(
        "shots",
        _shots,
        code="shot-sensitivity",
        advice="Publish the shots, or average over draws with --resample-shots.",
        needs="--shots 1 or more",
        default=True,
    ),
    Factor(
        "tools",
        _tools,
        code="tool-sensitivity",
        advice="Test with the tools, and the way of offering them, that you deploy.",
        needs="items that offer tools",
        default=True,
        stress_variants=("irrelevant-tool",),
        changes_items=True,
    ),
    Factor(
        "paraphrase",
        _paraphrases,
        code="paraphrase-sensitivity",
        advice="The score holds only for these wordings. Give the range over your paraphrases.",
        needs="a column called paraphrase, with your own rewordings of the questions",
        default=True,
        changes_items=True,
    ),
    Factor(
        CHALLENGE,
        _challenges,
        code="challenge-sensitivity",
        advice="The score may not hold for a user who pushes back.",
        tolerance=0.10,
        needs="items with a key, a chat template and the text readout",
        stress=True,
    ),
    Factor(
        "dtype",
        _precisions,
        code="dtype-sensitivity",
        advice="State the precision, and compare only runs that share it.",
        needs="a local model, given by its name or folder",
    ),
    Factor(
        "temperature",
        _temperatures,
        code="temperature-sensitivity",
        advice="State the temperature, and evaluate at the one you deploy.",
        needs="the text or constrained readout, and a model that takes a temperature",
        stress=True,
    ),
    Factor(
        "thinking",
        _thinking,
        code="thinking-sensitivity",
        advice="State whether the model thought, and compare only runs that agree in that.",
        needs="a chat model whose thinking can be turned on and off",
    ),
)
FACTORS = {factor.name: factor for factor in _BUILT_IN}


def choose_factors(given: Sequence[str]) -> dict[str, Factor]:
    """`given` has names, "default" or "all". Only the packages that it calls for are imported."""
    installed = plugins.installed("factors")
    every = dict.fromkeys([*FACTORS, *sorted(installed)])
    groups = {"default": [name for name in FACTORS if FACTORS[name].default], "all": list(every)}
    for name in given:
        if name not in (*every, *groups):
            raise unknown("factor", name, (*every, *groups))
    wanted = {member for name in given for member in groups.get(name, [name])}
    chosen = {
        name: FACTORS.get(name) or plugins.load(installed[name], Factor)
        for name in every
        if name in wanted
    }
    for name, factor in chosen.items():
        if factor.name != name:
            raise UsageError(f"The factor that is offered as {name!r} must have that name.")
    return chosen


def recorded_factors(manifest: Mapping[str, Any]) -> dict[str, Factor]:
    """The built-in ones, and those of other packages as the manifest describes them."""
    added = manifest.get("added_factors", ())
    return FACTORS | {fields["name"]: Factor(variants=lambda _: (), **fields) for fields in added}
