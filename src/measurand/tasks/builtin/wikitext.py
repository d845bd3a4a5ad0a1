"""WikiText-2: perplexity on Wikipedia articles (Merity et al. 2016, CC BY-SA).

A row: {"page"}, with spaces around all punctuation. To match lm-eval, the model reads a page with
that spacing undone, while words and bytes are counted as stored.
"""

import re
from typing import Any

from measurand.core.records import Item
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "EleutherAI/wikitext_document_level", 1
# The order matters: each change sees the text that the earlier ones left.
BEFORE_PAIRS = [
    ("s '", "s'"),
    *((f" @{mark}@ ", mark) for mark in "-,."),
    *((f" {mark} ", f"{mark} ") for mark in ":;.!?,"),
]
PAIRS = ("()", "[]", "{}", '""', "''")
AFTER_PAIRS = [
    *((" ".join("=" * depth), "=" * depth) for depth in (4, 3, 2)),
    *((" ° ", "°"), (" \n", "\n"), ("\n ", "\n"), (" N ", " 1 "), (" 's", "'s")),
]


def respaced(page: str) -> str:
    for old, new in BEFORE_PAIRS:
        page = page.replace(old, new)
    for opening, closing in (map(re.escape, pair) for pair in PAIRS):
        page = re.sub(rf"({opening})\s*([^{closing}]*?)\s*({closing})", r"\1\2\3", page)
    for old, new in AFTER_PAIRS:
        page = page.replace(old, new)
    return page


def to_item(row: dict[str, Any], id_: str) -> Item:
    return Item(id_, respaced(row["page"]), kind="document", fields={"original": row["page"]})


def load(name: str) -> Task:
    (items,) = load_items(DATASET, "wikitext-2-raw-v1", to_item, "test")
    return Task(name, [Subtask(items)], source(DATASET, VERSION))
