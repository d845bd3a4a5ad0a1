"""measurand health"""

from dataclasses import replace
from typing import Annotated, Any

from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.core.settings import MODEL_SETTINGS, panel
from measurand.session.command import Session, command
from measurand.session.parameters import TABLE, Flag, ModelLike, OutputFile, RunsLike, TaskLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)
# A corpus may be far too large to read a second time for its hash.
Corpus = Annotated[Any, replace(TABLE, many=True, hashed=False), Flag(spreads=True)]


@command(
    STUDY,
    example="measurand health mmlu/virology --runs runs/* --corpus data/ --write review.csv",
    settings=(
        *panel("Your file"),
        *MODEL_SETTINGS,
        "seed",
        "sample",
        "chat",
        "system",
        "max_tokens",
    ),
    asks=True,
)
def health(
    session: Session,
    task: TaskLike,
    model: ModelLike = None,
    *,
    runs: Annotated[RunsLike, Flag(spreads=True)] = (),
    corpus: Corpus = (),
    other_split: TaskLike = None,
    error_rate: float = 0.05,
    readout: str | None = None,
    write: OutputFile | None = None,
) -> Result:
    """Check a benchmark for duplicates, giveaways, wrong keys, saturation and contamination.

    The items are always checked. A model, runs and a corpus each add checks.

    Args:
        task: A task's name, a task file, or a file of questions.
        model: One to probe for answers without the question, and for memorised items.
        runs: Runs of this task, for difficulty and wrong keys.
        corpus: Training data to search: files or folders of text, JSON Lines or Parquet.
        other_split: A training split. Default: the task's pool of shots.
        error_rate: The share of keys taken to be wrong.
        readout: Of the runs, and of the model: first-token or text.
        write: A new CSV file of the items, the likeliest wrong keys first, to review and correct.
        sample: About N items are put to the model. Default: 100.
        max_tokens: The budget of a written answer. Default: 128.
    """
    from measurand.studies.health.design import examine

    if not 0 <= error_rate < 1:
        raise UsageError(f"--error-rate {error_rate} must be a share, such as 0.05.")
    return examine(session, task, model, runs, corpus, other_split, error_rate, readout, write)
