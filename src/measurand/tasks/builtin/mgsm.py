"""MGSM: 250 problems of GSM8K, each in eleven languages (Shi et al. 2022, CC BY 4.0).

A row: {"question", "answer_number": 18, "answer": the working, in the eight training rows only}.
The words around a question are those of lm-eval's mgsm_native_cot (MIT licence), with
the space that its Russian lacks.
"""

import re
from collections.abc import Sequence
from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_splits, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "juletxara/mgsm", 1
# Some scripts take several tokens a letter, and a short budget would pass for a weak language.
BUDGET = 1024
# The field of an item that has the same value in each of its translations.
TRANSLATION_OF = "translation_of"
# By language, what stands before the question and before the answer.
# ruff: noqa: RUF001
WORDS = {
    "en": ("Question:", "Step-by-Step Answer:"),
    "bn": ("প্রশ্ন:", "ধাপে ধাপে উত্তর:"),
    "de": ("Frage:", "Schritt-für-Schritt-Antwort:"),
    "es": ("Pregunta:", "Respuesta paso a paso:"),
    "fr": ("Question :", "Réponse étape par étape :"),
    "ja": ("問題：", "ステップごとの答え:"),
    "ru": ("Задача:", "Пошаговое решение:"),
    "sw": ("Swali:", "Jibu la Hatua kwa Hatua:"),
    "te": ("ప్రశ్న:", "దశలవారీగా సమాధానం:"),
    "th": ("โจทย์:", "คำตอบทีละขั้นตอน:"),
    "zh": ("问题：", "逐步解答:"),
}
NAMES = ["mgsm", *(f"mgsm/{language}" for language in WORDS)]


class Native(Style):
    def question(self, item: Item, options: Sequence[tuple[str, str]], *, chat: bool) -> str:
        # A chat model gets the cue too, as an instruction in English would favour English.
        return f"{self.prefix}{item.question}{self.cue}"


def to_item(row: dict[str, Any], language: str, problem: str) -> Item:
    question, working = row["question"], row["answer"] or ""
    if working:
        # A worked example comes with the words that the style adds, each up to a colon.
        question, working = (_after_colon(text) for text in (question, working))
    return Item(
        f"{language}/{problem}",
        question,
        groups={"language": language},
        answers=(str(row["answer_number"]).replace(",", ""),),
        kind="number",
        solution=working,
        fields={TRANSLATION_OF: problem},
    )


def _after_colon(text: str) -> str:
    return re.sub(r"\A[^:\uff1a\d]{1,40}[:\uff1a]\s*", "", text)


def load_language(language: str) -> Subtask:
    test, train = load_splits(DATASET, language, "test", "train")
    items = [to_item(row, language, str(n)) for n, row in enumerate(test)]
    pool = [to_item(row, language, f"train/{n}") for n, row in enumerate(train)]
    opening, cue = WORDS[language]
    style = Native(prefix=f"{opening} ", cue=f"\n{cue}", instruction="", plain_stop=(opening,))
    return Subtask(items, pool, style, ordered_pool=True)


def load(name: str) -> Task:
    """`name` is mgsm or mgsm/LANGUAGE."""
    part = name.partition("/")[2]
    subtasks = [load_language(language) for language in ([part] if part else WORDS)]
    return Task(name, subtasks, source(DATASET, VERSION), max_tokens=BUDGET)
