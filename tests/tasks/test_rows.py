import json
from pathlib import Path

import datasets
import pandas as pd
import polars as pl
import pytest

from measurand import Item, Subtask, UsageError
from measurand.core.settings import Settings
from measurand.files.sources import Rows, as_list
from measurand.tasks import load_task

CHOICES = [
    {"id": 7, "question": "Price?", "choices": ["1.50", "2"], "answer": 1, "topic": "shop"},
    {"id": 8, "question": "Agent?", "choices": ["007", "NA", "x"], "answer": 0, "topic": None},
]
NUMBERS = [{"question": "3 plus 2?", "answer": 5}, {"question": "1 less 4?", "answer": -3}]
PROMPTS = [{"prompt": "Write a slogan."}, {"prompt": "Write a verse."}]
TABLES = [list, tuple, Rows, pd.DataFrame, pl.DataFrame, datasets.Dataset.from_list]


def from_jsonl(rows, settings):
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return load_task("rows.jsonl", settings)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("rows", [CHOICES, NUMBERS, PROMPTS])
def test_rows_are_the_task_that_their_file_is(rows, table):
    task, from_file = load_task(table(rows), Settings()), from_jsonl(rows, Settings())
    assert (task.name, task.source) == ("rows", {})
    assert (task.subtasks, task.max_tokens) == (from_file.subtasks, from_file.max_tokens)
    assert task.data_hash() == from_file.data_hash()


def test_the_settings_of_a_file_apply_to_rows():
    rows = [{"n": "a", "ask": "Which?", "x": "2", "y": "1", "is": 1, "area": "sums"}]
    settings = Settings(
        question_column="ask",
        option_columns=["x", "y"],
        answer_column="is",
        answer_format="from-1",
        id_column="n",
        by="area",
    )
    assert load_task(rows, settings).items == [
        Item("a", "Which?", ("2", "1"), 0, {"group": "sums"})
    ]
    assert load_task(NUMBERS, Settings(kind="text")).kinds == {"text"}
    assert load_task([{"text": "Once."}], Settings(readout=["perplexity"])).kinds == {"document"}


@pytest.mark.parametrize("setting", [{"sheet": "A"}, {"encoding": "cp1252"}, {"header": False}])
def test_settings_that_only_a_file_has_are_refused(setting):
    with pytest.raises(UsageError, match=f"{next(iter(setting))} is a setting for a file"):
        load_task(NUMBERS, Settings(**setting))


def test_a_list_of_items_is_one_task_with_shots():
    items = from_jsonl(NUMBERS, Settings()).items
    assert as_list(items) == as_list(iter(items)) == [items]
    task = load_task(items, Settings())
    assert (task.name, task.items, task.subtasks[0].pool) == ("items", items, items)
    assert load_task(task, Settings()) is task


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "list is empty"),
        ({"question": ["a"], "answer": ["b"]}, "columns in a data frame"),
        (datasets.DatasetDict(test=datasets.Dataset.from_list(NUMBERS)), "one split.*: test"),
        (3, "type int"),
        (None, "type NoneType"),
        ([("a", "b")], "list starts with a tuple"),
        (pl.LazyFrame(NUMBERS), "type LazyFrame"),
        (Subtask([Item("1", "a")]), "type Subtask"),
    ],
)
def test_a_wrong_type_is_told_what_is_accepted(given, message):
    with pytest.raises(UsageError, match=f"a Task, a list of Items, .*list of dicts.*{message}"):
        load_task(given, Settings())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([*NUMBERS, "text"], "Row 3 is a str"),
        ([*NUMBERS, {"question": "", "answer": 1}], "rows, row 3: column 'question' is empty"),
        ([{"ask": "a"}], r"no question column among 'ask'. Name it with --question-column\.$"),
        (pl.DataFrame(NUMBERS).clear(), "no data in rows"),
        ([Item("1", "a"), NUMBERS[0]], "list or tuple of Items"),
        ([Item("1", "a", ("x", "y"), 2)], "not the index"),
    ],
)
def test_a_bad_row_is_named(given, message):
    with pytest.raises(UsageError, match=message):
        load_task(given, Settings())
