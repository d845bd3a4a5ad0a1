"""Find the same item in two runs, which may name their tasks and number their items differently."""

import polars as pl

from measurand.core.records import BASELINE

# Tried in turn on the items still unmatched. An id alone is not enough: item 3 of an edited file,
# or lm-eval's document 3 of another task, is another question.
_KEYS = (
    ("task", "item", "wording"),
    ("item", "wording"),
    ("document",),
    ("wording", "choices"),
    # lm-eval's options may be bare labels.
    ("wording", "target"),
    ("wording", "unlisted"),
    # Its questions may be worded otherwise.
    ("telling",),
)
# Options this long, taken together, name a question; "no" and "yes" do not.
_TELLING_CHARACTERS = 60


def _plain(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all(r"\s+", "")


def described_items(table: pl.DataFrame) -> pl.DataFrame:
    """A row for each item, with all that it can be known by."""
    choices = _plain(pl.col("options").list.join("|"))
    return (
        table.select(
            "task", "item", "variant", "target", "answers", "question", "options", "fields"
        )
        .filter(variant=BASELINE)
        .unique(["task", "item"], keep="first", maintain_order=True)
        .select(
            *("task", "item", "target", "answers"),
            wording=_plain(pl.col("question")),
            choices=choices,
            document=pl.col("fields").str.json_path_match("$.doc_hash"),
            unlisted=pl.when(pl.col("options").list.len() == 0).then(True),
            bare=pl.col("options").list.eval(pl.element().str.len_chars()).list.max() <= len("(A)"),
            telling=pl.when(choices.str.len_chars() > _TELLING_CHARACTERS).then(choices),
        )
    )


def fingerprint(table: pl.DataFrame) -> int:
    """Equal for tables with the same rows in the same order. It holds within one process only."""
    lists = (name for name, kind in table.schema.items() if kind == pl.List(pl.String))
    flat = table.with_columns(pl.col(name).list.join("\0") for name in lists)
    return hash(flat.hash_rows().to_numpy().tobytes())


def clues(items: pl.DataFrame) -> set[str]:
    """Two sets of `described_items` that share none of these have no item in common."""
    texts = (items[name].drop_nulls() for name in ("wording", "document", "telling"))
    return {text for column in texts for text in column}


def match_items(first: pl.DataFrame, second: pl.DataFrame) -> tuple[pl.DataFrame, int, int]:
    """Each shared item, with the second run's columns ending in _b; and the counts left over."""
    return match_described(described_items(first), described_items(second))


def match_described(first: pl.DataFrame, second: pl.DataFrame) -> tuple[pl.DataFrame, int, int]:
    left, right = whole = first, second.select(pl.all().name.suffix("_b"))
    matched = []
    for number, keys in enumerate(_KEYS):
        theirs = [f"{key}_b" for key in keys]
        # With no question stored, only an id can tell items apart.
        ours = left if number < 3 else left.filter(pl.col("wording") != "")
        # A key that several items of a run share names none of them, even if one alone is left.
        ours = ours.join(
            whole[0].unique(keys, keep="none"),
            on=["task", "item"],
            how="semi",
            maintain_order="left",
        )
        others = right.join(
            whole[1].unique(theirs, keep="none"), on=["task_b", "item_b"], how="semi"
        )
        pairs = ours.join(
            others, left_on=keys, right_on=theirs, coalesce=False, maintain_order="left"
        )
        if "target" in keys:
            pairs = pairs.filter(pl.col("bare") | pl.col("bare_b"))
        matched.append(pairs)
        left = left.join(pairs, on=["task", "item"], how="anti", maintain_order="left")
        right = right.join(pairs, on=["task_b", "item_b"], how="anti")
        if left.is_empty() or right.is_empty():
            break
    return pl.concat(matched), left.height, right.height
