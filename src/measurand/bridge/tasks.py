"""lm-eval's multiple-choice tasks as ours. lm-eval writes every prompt and draws every shot."""

import json
import math
import random
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from measurand.bridge.install import require_lm_eval, using_mirror
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Candidate, Context, Finding, Item, Message, Prompt
from measurand.core.settings import Settings
from measurand.prompts.render import PLAIN_STOPS, Form, Variant, ending_in
from measurand.tasks.hub import source
from measurand.tasks.task import Subtask, Task

PREFIX = "lm-eval:"
LABEL = re.compile(r"\(?([A-Za-z]|\d\d?)\)?\.?")
LABELLED = ("first-token", "text", "constrained")
NOT_LABELS = "its choices are not labels that the prompt lists beside the options"


@dataclass(frozen=True)
class LmEvalSubtask(Subtask):
    """`lm_task` is lm-eval's object. An item's id ends in the number of its document."""

    lm_task: Any = field(default=None, repr=False)

    def shots(self, settings: Settings) -> int:
        # In lm-eval, a task's `num_fewshot: 0` beats the command line.
        return 0 if self.lm_task.config.num_fewshot == 0 else super().shots(settings)

    def most_shots(self) -> float:
        return math.inf

    def prompts(
        self, variants: Sequence[Variant], forms: Collection[Form], settings: Settings
    ) -> Iterator[tuple[Variant, Mapping[Form, Prompt]]]:
        """Only the template, the draw of shots and the ending can vary. The rest is ignored."""
        shots, written = self.shots(settings), dict[tuple[bool, int], list[Any]]()
        for variant in variants:
            if variant.prefill or variant.chain_of_thought:
                raise UsageError(
                    f"lm-eval writes the prompts of {self.lm_task.task_name}. "
                    "Leave --prefill and --chain-of-thought out."
                )
            if (key := (variant.chat, variant.draw)) not in written:
                written[key] = self._requests(variant, shots, settings.seed + variant.draw)
            documents = groupby(written[key], lambda request: request.doc_id)
            for item, (_, group) in zip(self.items, documents, strict=True):
                # Tasks with mutual information add further requests, which have no context.
                yield variant, self._forms(item, list(group)[: len(item.options)], variant, shots)

    def _forms(
        self, item: Item, asked: Sequence[Any], variant: Variant, shots: int
    ) -> dict[Form, Prompt]:
        choices = self.lm_task.doc_to_choice(asked[0].doc)
        candidates = tuple(
            _candidate(request.args[0], request.args[1], choice, variant)
            for request, choice in zip(asked, choices, strict=True)
        )
        context, order = candidates[0].context, tuple(range(len(choices)))
        labels = tuple(choice.strip() for choice in choices)
        stop = () if variant.chat else PLAIN_STOPS
        return {
            "asked": Prompt(context, item, labels, order, shots, stop),
            "cloze": Prompt(context, item, (), order, shots, stop, candidates),
        }

    def _requests(self, variant: Variant, shots: int, seed: int) -> list[Any]:
        task, default_shots = self.lm_task, self.lm_task.config.num_fewshot
        task.set_config("num_fewshot", shots)
        task.set_fewshot_seed(seed)
        try:
            task.build_all_requests(
                samples={int(item.id.rpartition("/")[2]) for item in self.items},
                system_instruction=variant.system,
                apply_chat_template=variant.chat,
                fewshot_as_multiturn=variant.chat,
                # Keep the messages, so that the back end applies the template.
                chat_template=lambda messages, **_: json.dumps(messages),
            )
        except (AssertionError, ValueError) as error:
            raise UsageError(
                f"lm-eval cannot write {shots}-shot prompts for {task.task_name}: {error}"
            ) from error
        finally:
            task.set_config("num_fewshot", default_shots)
        return list(task.instances)


def _candidate(text: str, continuation: str, choice: str, variant: Variant) -> Candidate:
    context: Context = text
    if variant.chat:
        context = tuple(Message(turn["role"], turn["content"]) for turn in json.loads(text))
    # Where the choices are contexts, as in WinoGrande, all share one continuation.
    scored = choice if continuation.endswith(choice) else continuation
    return Candidate(ending_in(context, variant.ending), continuation.removesuffix(scored), scored)


def is_lm_eval_task(name: str | Path) -> bool:
    return isinstance(name, str) and name.startswith(PREFIX)


def load_lm_eval_task(name: str | Path) -> Task:
    name = str(name)
    loaded = _load(name.removeprefix(PREFIX))
    subtasks, labelled = [], True
    for lm_task in loaded.values():
        _check(lm_task)
        pairs = [_item(lm_task, number, doc) for number, doc in enumerate(lm_task.eval_docs)]
        labelled &= all(has_labels for _, has_labels in pairs)
        shots = lm_task.config.num_fewshot or 0
        subtasks.append(
            LmEvalSubtask([i for i, _ in pairs], [], default_shots=shots, lm_task=lm_task)
        )
    origin = source(str(subtasks[0].lm_task.DATASET_PATH), version=1)
    origin["lm_eval_tasks"] = {key: str(lm_task.VERSION) for key, lm_task in loaded.items()}
    ruled_out = {"perplexity": "lm-eval writes its prompts"}
    if labelled:
        return Task(
            name, subtasks, origin, readouts=("likelihood", *LABELLED[:2]), ruled_out=ruled_out
        )
    message = f"There is no text readout, and so no mismatch rate: {NOT_LABELS}."
    note = Finding("readout-mismatch", "undetermined", {"task": name}, message)
    ruled_out |= dict.fromkeys(LABELLED, NOT_LABELS)
    return Task(
        name, subtasks, origin, readouts=("likelihood",), ruled_out=ruled_out, notes=(note,)
    )


def _load(name: str) -> dict[str, Any]:
    require_lm_eval()
    from lm_eval.tasks import TaskManager

    manager = TaskManager()
    if name not in manager.all_tasks and not Path(name).is_file():
        listing = "the names that 'measurand lm-eval ls tasks' prints"
        raise unknown("lm-eval task", name, manager.all_tasks, otherwise=listing)
    # Some tasks shuffle their options with the global generator, which lm-eval seeds with 0.
    state = random.getstate()
    random.seed(0)
    try:
        with using_mirror():
            return dict(manager.load([name])["tasks"])
    except Exception as error:  # A task runs code of its own, and fetches data.
        raise UsageError(f"lm-eval cannot load {name}: {error}") from error
    finally:
        random.setstate(state)


def _unsupported(lm_task: Any, reason: str) -> UsageError:
    return UsageError(
        f"{PREFIX}{lm_task.task_name} {reason}, so 'run' cannot score it. "
        f"Use: measurand lm-eval --model hf --tasks {lm_task.task_name} ..."
    )


def _check(lm_task: Any) -> None:
    config = lm_task.config
    if config.output_type != "multiple_choice":
        raise _unsupported(lm_task, f"is a {config.output_type} task, not multiple choice")
    if callable(config.process_results) or config.doc_to_choice is None:
        raise _unsupported(lm_task, "scores answers with code of its own")
    if config.doc_to_image or config.doc_to_audio:
        raise _unsupported(lm_task, "needs images or audio")


def _item(lm_task: Any, number: int, doc: Any) -> tuple[Item, bool]:
    """The document as an item, and whether its choices are labels that its prompt lists."""
    choices = list(lm_task.doc_to_choice(doc))
    question, gold = lm_task.doc_to_text(doc), lm_task.doc_to_target(doc)
    if lm_task.multiple_input:
        question, gold = gold, question
    if isinstance(gold, list):
        if len(gold) != 1:
            raise _unsupported(lm_task, "has questions with several right options")
        (gold,) = gold
    target = choices.index(gold) if gold in choices else gold
    if target not in range(len(choices)):
        raise _unsupported(
            lm_task, f"has an answer that is none of its choices in document {number}"
        )
    listed = _listed_options(question, choices)
    groups = {"subtask": lm_task.task_name}
    item = Item(f"{lm_task.task_name}/{number}", question, tuple(listed or choices), target, groups)
    return item, bool(listed)


def _listed_options(question: str, choices: Sequence[str]) -> list[str]:
    """The text beside each label, if the choices are labels and the question lists them all."""
    options, end = [], len(question)
    # From the last label backwards, because the question itself may hold an "A." too.
    for choice in reversed(choices):
        label = LABEL.fullmatch(choice.strip())
        marks = label and list(re.finditer(rf"(?<!\S)\(?{label[1]}[.):]", question[:end]))
        if not marks:
            return []
        at_line_start = [mark for mark in marks if question[: mark.start()].endswith("\n")]
        mark = (at_line_start or marks)[-1]
        options.append(question[mark.end() : end].strip().partition("\n")[0])
        end = mark.start()
    return options[::-1]
