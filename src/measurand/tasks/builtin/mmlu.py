"""MMLU: exam questions in 57 subjects (Hendrycks et al. 2021, MIT licence).

A row: {"question", "choices": [four texts], "answer": index}. Shots are the subject's five dev
rows, in order. The prompt format is the benchmark's own, as lm-eval writes it.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.clusters import cluster_label
from measurand.tasks.hub import load_splits, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "cais/mmlu", 2
CATEGORIES = {
    "stem": """
        abstract_algebra anatomy astronomy college_biology college_chemistry
        college_computer_science college_mathematics college_physics computer_security
        conceptual_physics electrical_engineering elementary_mathematics high_school_biology
        high_school_chemistry high_school_computer_science high_school_mathematics
        high_school_physics high_school_statistics machine_learning
    """,
    "humanities": """
        formal_logic high_school_european_history high_school_us_history
        high_school_world_history international_law jurisprudence logical_fallacies
        moral_disputes moral_scenarios philosophy prehistory professional_law world_religions
    """,
    "social_sciences": """
        econometrics high_school_geography high_school_government_and_politics
        high_school_macroeconomics high_school_microeconomics high_school_psychology
        human_sexuality professional_psychology public_relations security_studies sociology
        us_foreign_policy
    """,
    "other": """
        business_ethics clinical_knowledge college_medicine global_facts human_aging management
        marketing medical_genetics miscellaneous nutrition professional_accounting
        professional_medicine virology
    """,
}
SUBJECTS = {subject: name for name, subjects in CATEGORIES.items() for subject in subjects.split()}
# In characters. Most history questions share the passage before their last line with others.
SHORTEST_PASSAGE = 200


def to_item(row: dict[str, Any], id_: str, subject: str) -> Item:
    groups = {"category": SUBJECTS[subject], "subject": subject}
    question = row["question"].strip()
    opening = question.rpartition("\n")[0]
    passage = cluster_label("passage", opening) if len(opening) > SHORTEST_PASSAGE else None
    return Item(id_, question, tuple(row["choices"]), row["answer"], groups, cluster=passage)


def load_subject(subject: str) -> Subtask:
    test, dev = load_splits(DATASET, subject, "test", "dev")
    topic = subject.replace("_", " ")
    return Subtask(
        items=[to_item(row, f"{subject}/{i}", subject) for i, row in enumerate(test)],
        pool=[to_item(row, f"{subject}/dev/{i}", subject) for i, row in enumerate(dev)],
        style=Style(f"The following are multiple choice questions (with answers) about {topic}."),
        ordered_pool=True,
    )


def load(name: str) -> Task:
    """`name` is mmlu, mmlu/CATEGORY or mmlu/SUBJECT."""
    part = name.partition("/")[2]
    subjects = [s for s in sorted(SUBJECTS) if part in ("", s, SUBJECTS[s])]
    return Task(name, [load_subject(subject) for subject in subjects], source(DATASET, VERSION))


NAMES = ["mmlu", *(f"mmlu/{part}" for part in (*CATEGORIES, *sorted(SUBJECTS)))]
