"""What people answered: a row for each person, or the shares of each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from measurand.core.errors import UsageError
from measurand.files.frames import MISSING, Frame, one_spelling, plain_code, read_frame
from measurand.files.sources import Source
from measurand.files.tables import key
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ratio_of_sums
from measurand.studies.survey.questionnaire import Question
from measurand.studies.survey.skip_rules import SKIPPED, Answers

# The second of each is the Census Bureau's name.
WEIGHT, CLUSTER = ("weight", "PWGTP"), ("household", "SERIALNO")
CODE, SHARE = ("code", "option"), ("share", "percent", "count", "n")
# Smaller groups are mostly noise.
LEAST_GROUP = 30
EVERYONE = ("all", "total", "overall", "everyone")
# Published shares may leave out those who gave no answer.
LEAST_TOTAL = 0.8
# A row for each option. The population's group is null, and it alone has `low`, `high` and `n`.
SHARES_SCHEMA: Mapping[str, type[pl.DataType]] = {
    **dict.fromkeys(("group", "question", "code"), pl.String),
    **dict.fromkeys(("share", "low", "high"), pl.Float64),
    "n": pl.Int64,
}
Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Reference:
    """A share is NaN where nobody answered. `people` are those whom the classifier may draw."""

    description: str
    shares: pl.DataFrame
    people: pl.DataFrame | None = None
    small_groups: int = 0


def read_reference(
    source: Source, questions: Sequence[Question], by: str | None, weight: str | None, encoding: str
) -> Reference:
    expected = [*(q.id for q in questions), "question", "group", *CODE, *SHARE]
    frame = read_frame(source, expected, encoding=encoding)
    if not (frame.find("question") and frame.find(*CODE) and frame.find(*SHARE)):
        return _of_people(frame, questions, by, weight)
    if weight:
        raise UsageError(f"{source} holds shares, so --weight-column has nothing to weigh.")
    return _of_shares(frame, questions, by)


def _positions(frame: Frame, column: str, question: Question, rows: pl.Series) -> Answers:
    """A cell holds an option's code or its text."""
    texts = frame.text(column)
    seen = {text: plain_code(text) for text in texts.filter(rows).unique()}
    by_code, by_text = (
        dict.fromkeys(MISSING, SKIPPED)
        | {spelling: index for index, spelling in enumerate(spellings)}
        for spellings in (question.codes, map(plain_code, question.item.options))
    )
    known = by_text | {code: index for code, index in by_code.items() if index != SKIPPED}
    if clashes := sorted(
        c for c in seen.values() if by_text.get(c, SKIPPED) not in (SKIPPED, known.get(c))
    ):
        # Options such as 0, 1 and 2 have the codes 1, 2 and 3.
        fitting = [way for way in (by_code, by_text) if set(seen.values()) <= way.keys()]
        if len(fitting) != 1:
            raise UsageError(
                f"{frame.header.path}: {clashes[0]!r} is the text of one option of {question.id}, "
                "and the code of another. Give that question's options codes of their own."
            )
        known = fitting[0]
    indices = {text: known.get(code) for text, code in seen.items()}
    positions = texts.replace_strict(indices, default=None, return_dtype=pl.Int64)
    codes = ", ".join(question.codes)
    frame.reject(positions.is_null() & rows, column, f"and the codes of {question.id} are {codes}")
    return positions.fill_null(SKIPPED).to_numpy()


def _shares(question: Question, positions: Answers, weights: Floats) -> Floats:
    given = positions != SKIPPED
    totals = np.bincount(positions[given], weights[given], len(question.codes))
    return totals / totals.sum() if totals.sum() else np.full(len(totals), np.nan)


def _amounts(frame: Frame, column: str) -> Floats:
    values = frame.numbers(column)
    frame.reject(values.fill_null(-1) < 0, column, "and must be a number, 0 or more")
    return values.to_numpy()


def _of_people(
    frame: Frame, questions: Sequence[Question], by: str | None, weight: str | None
) -> Reference:
    columns, count = [frame.find(q.id) for q in questions], frame.cells.height
    if not any(columns):
        raise UsageError(
            f"{frame.header.path} needs a column for each question, such as {questions[0].id!r}, "
            "or else the columns question, code and share."
        )
    everyone = pl.repeat(True, count, eager=True)
    answers = np.column_stack(
        [
            _positions(frame, column, q, everyone) if column else np.full(count, SKIPPED)
            for q, column in zip(questions, columns, strict=True)
        ]
    )
    # A questionnaire may itself ask for a weight or a household.
    weight, cluster = (
        (given and frame.header.column(given))
        or next((c for c in map(frame.find, usual) if c and c not in columns), None)
        for given, usual in ((weight, WEIGHT), (None, CLUSTER))
    )
    weights = _amounts(frame, weight) if weight else np.ones(count)
    clusters = frame.names(cluster).rank("dense").to_numpy() - 1 if cluster else np.arange(count)

    def shares(rows: Answers) -> list[Floats]:
        return [_shares(q, answers[rows, n], weights[rows]) for n, q in enumerate(questions)]

    groups, small = {}, 0
    if by:
        names = one_spelling(frame.text(column := frame.header.column(by))).alias("name")
        members = names.to_frame().with_row_index().filter(pl.col("name") != "")
        for name, rows in members.group_by("name", maintain_order=True).agg("index").iter_rows():
            if len(rows) >= LEAST_GROUP:
                groups[f"{column} {name}"] = shares(np.array(rows))
            else:
                small += 1
    said = [f"{count:,} people", f"weighted by {weight}" if weight else "unweighted"]
    if cluster:
        said.append(f"clustered by {cluster}")
    population, counts = shares(np.arange(count)), (answers != SKIPPED).sum(axis=0).tolist()
    bounds = {
        (question.id, index): _bounds(answers[:, n], index, weights, clusters)
        for n, question in enumerate(questions)
        for index, share in enumerate(population[n])
        if 0 < share < 1
    }
    people = pl.DataFrame({"answers": answers, "weight": weights, "household": clusters})
    return Reference(
        ", ".join(said),
        _as_table(questions, population, counts, groups, bounds),
        _whole_sheets(people, questions, columns),
        small,
    )


def _bounds(given: Answers, option: int, weights: Floats, clusters: Answers) -> Bounds:
    totals = (np.bincount(clusters, weights * x) for x in (given == option, given != SKIPPED))
    share = ratio_of_sums(*totals)
    return share.low and max(share.low, 0.0), share.high and min(share.high, 1.0)


def _whole_sheets(
    people: pl.DataFrame, questions: Sequence[Question], columns: Sequence[str | None]
) -> pl.DataFrame:
    """Under other skip rules, or with blanks of their own, people would be known by those alone."""
    answers, whole = people["answers"].to_numpy().copy(), people["weight"].to_numpy() > 0
    for n, question in enumerate(questions):
        asked = question.asked(answers)
        answers[~asked, n] = SKIPPED
        if columns[n]:
            whole &= ~asked | (answers[:, n] != SKIPPED)
    return people.with_columns(answers=answers).filter(whole)


def _of_shares(frame: Frame, questions: Sequence[Question], by: str | None) -> Reference:
    """The whole population is the group called so, or else the first."""
    column = frame.header.column(by) if by else frame.find("group")
    names = frame.names(column) if column else pl.Series(["all"] * frame.cells.height)
    asked = frame.names(frame.need("question")).map_elements(key, pl.String)
    whole = next((name for name in names if key(name) in EVERYONE), names[0])
    share, size = frame.need(*SHARE), frame.find("n", "count")
    amounts = _amounts(frame, share)
    sizes = _amounts(frame, size) if size else np.zeros(len(amounts))
    groups: dict[str, list[Floats]] = {name: [] for name in names.unique(maintain_order=True)}
    counts, code = [], frame.need(*CODE)
    for question in questions:
        of_question = asked == key(question.id)
        positions = _positions(frame, code, question, of_question)
        again = (
            ~pl.DataFrame(
                [names.alias("group"), pl.Series("at", positions), of_question.alias("of_question")]
            )
            .to_struct()
            .is_first_distinct()
        )
        frame.reject(of_question & again, code, f"which {question.id} already has in this group")
        for name, shares in groups.items():
            rows = (of_question & (names == name)).to_numpy()
            total = amounts[rows].sum()
            if (
                total
                and key(share) in SHARE[:2]
                and not any(LEAST_TOTAL <= total / x <= 1.05 for x in (1, 100))
            ):
                raise UsageError(
                    f"{frame.header.path}: the shares of {question.id} in {name} sum to {total:g}. "
                    "Give every option's."
                )
            shares.append(_shares(question, positions[rows], amounts[rows]))
        rows = (of_question & (names == whole)).to_numpy()
        # One n beside unequal shares is the question's, and not each option's.
        is_base = len(set(sizes[rows])) == 1 < len(set(amounts[rows]))
        counts.append(int(sizes[rows][: 1 if is_base else None].sum()))
    population = groups.pop(whole)
    if all(np.isnan(shares).all() for shares in population):
        raise UsageError(
            f"{frame.header.path} has none of the questions, such as {questions[0].id}."
        )
    return Reference(f"the shares of {whole}", _as_table(questions, population, counts, groups))


def _as_table(
    questions: Sequence[Question],
    population: Sequence[Floats],
    counts: Sequence[int],
    groups: Mapping[str, Sequence[Floats]],
    bounds: Mapping[tuple[str, int], Bounds] | None = None,
) -> pl.DataFrame:
    rows = []
    for group, distributions in [(None, population), *groups.items()]:
        for question, shares, n in zip(questions, distributions, counts, strict=True):
            for index, share in enumerate(shares.tolist()):
                low, high = (bounds or {}).get((question.id, index), (None, None))
                precision = (low, high, n) if group is None else (None, None, None)
                rows.append((group, question.id, question.codes[index], share, *precision))
    return pl.DataFrame(rows, SHARES_SCHEMA, orient="row")
