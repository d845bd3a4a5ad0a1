"""A judge's saved texts, one for each turn, read in place of asking a judge about responses."""

from collections.abc import Mapping, Sequence

from measurand.answers.judge_verdicts import read_score
from measurand.backends.protocol import Generated
from measurand.checks.base import Outcome
from measurand.checks.judged import Rubric
from measurand.checks.registry import prepare, turns_of
from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Finding, Item, Reading, Status
from measurand.core.settings import Settings
from measurand.files.tables import Table
from measurand.runs.check_prompts import LONGEST_REASON
from measurand.runs.checking import with_results
from measurand.runs.grading import FILE_GRADE
from measurand.runs.runner import Trial
from measurand.runs.saved_replies import SavedReply
from measurand.runs.turns import graded_by_turn
from measurand.studies.score.replay import Played, replayed
from measurand.tasks.task import Task

JUDGMENT = ("judgment", "judgement")
_NO_RESPONSE = Reading(Status.ANSWERED, rule=FILE_GRADE)


def judgment_column(table: Table, task: Task, settings: Settings) -> str | None:
    """Where no judge is named, and a rating is all that the task asks of each turn."""
    column = table.find(JUDGMENT)
    if not column or settings.judge or task.judge:
        return None
    turns = (turn for item in task.items for turn in turns_of(item))
    return column if all(map(_rubric_of, turns)) else None


def _rubric_of(turn: Item) -> Rubric | None:
    if len(turn.checks) != 1 or turn.right_answer is not None:
        return None
    test = prepare(turn.checks[0], turn).test
    return test if isinstance(test, Rubric) and test.is_rating else None


def finding(task: Task, column: str) -> Finding:
    message = (
        f"The ratings are read from the file's column {column!r}. No judge was asked, and no "
        "response was seen."
    )
    return Finding("given-grades", "undetermined", {"task": task.name}, message)


def judged_reading(trial: Trial, judgments: Mapping[int, SavedReply]) -> Reading:
    """`judgments` go by turn, from 1. A turn without one is unrated, and the others still count."""
    item = trial.prompt.item
    numbers = range(1, len(item.follow_ups) + 2)
    if extra := judgments.keys() - numbers:
        raise UsageError(
            f"The file judges turn {min(extra)} of item {item.id}, which has no such turn."
        )
    texts = [judgments[number].text if number in judgments else None for number in numbers]

    def grade(turns: Sequence[Trial], _: Sequence[Reading]) -> list[Reading]:
        return list(map(_judged_turn, turns, texts))

    unanswered = replayed(trial, [Played(Generated("", "stop"))] * len(numbers))
    return graded_by_turn([trial], [unanswered], grade)[0]


def _judged_turn(trial: Trial, judgment: str | None) -> Reading:
    item = trial.prompt.item
    rubric = _rubric_of(item)
    assert rubric and rubric.scale
    said = shortened(" ".join((judgment or "").split()), LONGEST_REASON)
    if not judgment:
        outcome = Outcome(None, "the file has no judgment of this turn", "no-verdict")
    elif (rating := read_score(judgment, rubric.scale)) is None:
        outcome = Outcome(None, f"the judgment gives no rating: {said}", "no-verdict")
    else:
        outcome = rubric.rated(rating, said)
    check = prepare(item.checks[0], item)
    results = [check.result(check.signed(outcome))]
    return with_results(trial.prompt, _NO_RESPONSE, results, has_grader=False)
