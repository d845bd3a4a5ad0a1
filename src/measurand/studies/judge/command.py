"""measurand judge"""

from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS, MODEL_SETTINGS, names_in
from measurand.session.command import Session, command
from measurand.session.parameters import InputFile, ModelLike, Names, TableLike, TablesLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)


@command(
    STUDY,
    example="measurand judge runs/old runs/new -m openai:MODEL",
    settings=("limit", "max_tokens", *MODEL_SETTINGS, *FILE_SETTINGS),
    asks=True,
    saves="always",
)
def judge(
    session: Session,
    sources: TablesLike,
    model: ModelLike = None,
    *,
    mode: str | None = None,
    baseline: str | None = None,
    rubric: str | None = None,
    prompt: InputFile | None = None,
    allow_ties: bool = True,
    readout: str = "text",
    human: str | None = None,
    votes: TableLike = None,
    judge: str | None = None,
    by: Names = (),
    family: str | None = None,
    difficulty: TableLike = None,
) -> Result:
    """Have a model judge open-ended responses, and audit that judge.

    Args:
        sources: Run folders, or files of responses or of saved verdicts.
        model: The judge. Leave it out for saved verdicts.
        mode: pairwise, rubric or reference. Default: by what is given.
        baseline: The model that the others meet. Default: all pairs.
        rubric: What to judge by, in words.
        prompt: A Jinja file that replaces our prompt.
        allow_ties: Let the judge call a tie.
        readout: text, or first-token for the labels' probabilities.
        human: A column of human labels.
        votes: Human labels, from the voting page.
        judge: The column of saved verdicts. -m names a judge to ask.
        by: Columns that split saved verdicts.
        family: The first word of the judge's relatives' names, such as gpt.
        difficulty: A table of item and difficulty, for length control.
        limit: The first N prompts.
        max_tokens: The budget of the judge's reply. Default: 512.
    """
    from measurand.studies.judge import design

    audit = design.AuditOptions(baseline, human, votes, family, difficulty)
    asking = design.JudgeOptions(mode, rubric, prompt, readout, allow_ties)
    groups = names_in(by)
    if model is None and (judge or groups or not session.dry_run):
        design.refuse_without_judge(asking, session.settings)
        return design.audit_saved(session, sources, judge, groups, audit)
    if judge or groups:
        raise UsageError("--judge and --by are for saved verdicts. Leave -m out.")
    return design.ask_judge(session, sources, model, asking, audit)
