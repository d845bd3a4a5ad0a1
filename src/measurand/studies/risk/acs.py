"""Five tasks on the American Community Survey's person records.

The features, filters and outcomes are those of Ding et al. (2021), as Cruz, Hardt and
Mendler-Duenner (2024) use them, so moving is the positive class of mobility. The wording is ours.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from polars import col

from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import counted, listed
from measurand.core.records import Finding
from measurand.files.frames import ROW, Frame
from measurand.files.tables import key
from measurand.studies.calibration.reading import mapped, read_groups, read_labels
from measurand.studies.risk.dictionary import Dictionary, readable
from measurand.studies.risk.problem import LABEL, Problem, Wording, decoded


@dataclass(frozen=True)
class CensusTask:
    features: str
    keep: pl.Expr
    positive: pl.Expr
    wording: Wording

    @property
    def outcome(self) -> str:
        return self.positive.meta.root_names()[0]


TASKS = {
    "acs-income": CensusTask(
        "AGEP COW SCHL MAR OCCP POBP RELP WKHP SEX RAC1P",
        (col("AGEP") > 16) & (col("PINCP") > 100) & (col("WKHP") > 0) & (col("PWGTP") >= 1),
        col("PINCP") > 50_000,
        Wording(
            "Did they take in more than $50,000 over the past year?",
            yes="Yes, over $50,000",
            no="No, $50,000 or less",
        ),
    ),
    "acs-employment": CensusTask(
        "AGEP SCHL MAR RELP DIS ESP CIT MIG MIL ANC NATIVITY DEAR DEYE DREM SEX RAC1P",
        pl.lit(True),
        col("ESR") == 1,
        Wording("Were they at work in a civilian job last week?"),
    ),
    "acs-public-coverage": CensusTask(
        "AGEP SCHL MAR SEX DIS ESP CIT MIG MIL ANC NATIVITY DEAR DEYE DREM PINCP ESR ST FER RAC1P",
        (col("AGEP") < 65) & (col("PINCP") <= 30_000),
        col("PUBCOV") == 1,
        Wording("Are they on a government health plan, such as Medicaid or Medicare?"),
    ),
    "acs-mobility": CensusTask(
        "AGEP SCHL MAR SEX DIS ESP CIT MIL ANC NATIVITY RELP DEAR DEYE DREM RAC1P GCL COW ESR WKHP "
        "JWMNP PINCP",
        (col("AGEP") > 18) & (col("AGEP") < 35),
        col("MIG") != 1,
        Wording("Did they live at another address a year ago?"),
    ),
    "acs-travel-time": CensusTask(
        "AGEP SCHL MAR SEX DIS ESP MIG RELP RAC1P PUMA ST CIT OCCP JWTR POWPUMA POVPIP",
        (col("AGEP") > 16) & (col("PWGTP") >= 1) & (col("ESR") == 1),
        col("JWMNP") > 20,
        Wording("Does their trip to work take over 20 minutes?"),
    ),
}
NAMES = {
    "AGEP": "Age",
    "COW": "Kind of employer",
    "SCHL": "Education",
    "MAR": "Marital status",
    "OCCP": "Occupation",
    "POBP": "Born in",
    "RELP": "Place in the household",
    "WKHP": "Usual work",
    "SEX": "Sex",
    "RAC1P": "Race",
    "DIS": "Disability",
    "ESP": "Parents",
    "CIT": "Citizenship",
    "MIG": "Same home as a year ago",
    "MIL": "Military service",
    "ANC": "Ancestries given",
    "NATIVITY": "Birth",
    "DEAR": "Trouble hearing",
    "DEYE": "Trouble seeing",
    "DREM": "Trouble concentrating or remembering",
    "PINCP": "Income over the past year",
    "ESR": "Work status",
    "ST": "State",
    "FER": "Gave birth in the past year",
    "GCL": "Lives with grandchildren",
    "JWMNP": "Trip to work",
    "JWTR": "Gets to work by",
    "POVPIP": "Household means",
    "PUMA": "Census area of home",
    "POWPUMA": "Census area of work",
}
NUMBERS = {
    "AGEP": "{:.0f} years",
    "WKHP": "{:.0f} hours a week",
    "PINCP": "{:,.0f} dollars",
    "JWMNP": "{:.0f} minutes",
    "POVPIP": "{:.0f}% of the poverty line",
    **dict.fromkeys(("PUMA", "POWPUMA"), "{:.0f}"),
}
# The first two are so called from 2019, and the last from 2023.
RENAMED = {"RELP": "RELSHIPP", "JWTR": "JWTRNS", "ST": "STATE"}
COLUMNS = (*NAMES, *RENAMED.values(), "PWGTP", "PUBCOV")
# The dictionary runs this variable's headings into the wrong labels.
PARENTS = {
    "1": "lives with both, and both are in the labor force",
    "2": "lives with both, and only the father is in the labor force",
    "3": "lives with both, and only the mother is in the labor force",
    "4": "lives with both, and neither is in the labor force",
    "5": "lives with the father, who is in the labor force",
    "6": "lives with the father, who is not in the labor force",
    "7": "lives with the mother, who is in the labor force",
    "8": "lives with the mother, who is not in the labor force",
}
BLANK = "does not apply"


def task_named(name: str) -> str | None:
    """ "income", "acs-income" and "ACSIncome" are one."""
    return next((task for task in TASKS if key(name) in (key(task), key(task)[3:])), None)


def require_task(name: str) -> str:
    if task := task_named(name):
        return task
    raise unknown("task", name, TASKS)


def task_of(frame: Frame) -> str | None:
    """For a file of a label and one task's features, of which one may be absent."""
    columns = {key(column) for column in frame.header.columns} - set(LABEL)
    for name, task in TASKS.items():
        features = set(map(key, task.features.split()))
        if columns <= features and len(features - columns) <= 1 and frame.find(*LABEL):
            return name
    return None


def acs_problem(
    frame: Frame,
    name: str,
    year: int,
    dictionary: Dictionary,
    *,
    features: Sequence[str] = (),
    by: str | None = None,
    labelled: bool = True,
) -> Problem:
    """Raw records are filtered and labelled. A file with a label is taken to be so already."""
    task, notes = TASKS[name], list[Finding]()
    if not labelled:
        labels = np.full(frame.cells.height, np.nan)
    elif not frame.find(task.outcome) and (column := frame.find(*LABEL)):
        labels = read_labels(frame, column, None)
    else:
        needed = {task.outcome, *task.keep.meta.root_names()}
        numbers = pl.DataFrame({x: frame.numbers(frame.need(x)) for x in sorted(needed)})
        keep = numbers.with_columns(keep=task.keep.fill_null(False))["keep"]
        frame, numbers = replace(frame, cells=frame.cells.filter(keep)), numbers.filter(keep)
        if not numbers.height:
            raise UsageError(f"No record of {frame.header.path} passes the filter of {name}.")
        labels = numbers.select(task.positive.fill_null(False)).to_series().cast(float).to_numpy()
        if blank := numbers[task.outcome].null_count():
            message = (
                f"{task.outcome} does not apply to {counted(blank, 'record')} of "
                f"{numbers.height:,}. They count as negative, as in the published task."
            )
            notes.append(Finding("blank-outcome", "pass", {}, message))
    usual = task.features.split()
    wanted = list(dict.fromkeys(map(str.upper, features))) or usual
    for variable in wanted:
        if variable not in usual:
            raise unknown(f"feature of {name}", variable, usual)
    columns = {x: column for x in wanted if (column := frame.find(x, RENAMED.get(x, x)))}
    if len(absent := [variable for variable in wanted if variable not in columns]) > len(columns):
        raise UsageError(f"{frame.header.path} lacks {listed(absent)}, which {name} needs.")
    if absent:
        message = f"The table lacks {listed(absent)}, so this is not quite the published task."
        notes.append(Finding("features-absent", "warn", {}, message))
    meanings = {
        variable: {code: readable(label) for code, label in codes.items()}
        for variable, codes in dictionary.items()
    }
    meanings["esp"] = PARENTS
    read = {NAMES[x]: _feature(frame, x, column, meanings, year) for x, column in columns.items()}
    group = by or frame.find("RAC1P")
    context = f"Below is one person's record from the American Community Survey of {year}."
    return Problem(
        name,
        replace(task.wording, context=context),
        frame.text(ROW),
        pl.DataFrame({title: texts for title, (texts, _) in read.items()}),
        pl.DataFrame({title: inputs for title, (_, inputs) in read.items()}),
        labels,
        read_groups(frame, group, meanings.get(key(group), {})) if group else None,
        notes,
    )


def _feature(
    frame: Frame, variable: str, column: str, dictionary: Dictionary, year: int
) -> tuple[pl.Series, pl.Series]:
    if form := NUMBERS.get(variable):
        numbers = frame.numbers(column)
        texts = mapped(
            numbers.cast(pl.String).fill_null(""), lambda x: form.format(float(x)) if x else BLANK
        )
        return texts, texts if "PUMA" in variable else numbers
    if not (labels := dictionary.get(key(column))):
        raise UsageError(f"The dictionary has no codes for {column}. Give that of {year}.")
    advice = f"Codes change by year, so give those of {year} with --dictionary, or set --year"
    return (texts := decoded(frame, column, labels, BLANK, advice)), texts
