"""Gather verdicts, from a judge or from files, with all that their audit will need."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.core.settings import Settings
from measurand.files.frames import read_frame
from measurand.files.sources import Source, is_folder, path_of, source_of, sources_of, stem_of
from measurand.files.tables import read_text
from measurand.runs import folder
from measurand.runs.judge_prompts import JudgePrompt
from measurand.runs.outputs import read_outputs
from measurand.runs.preferences import VERDICTS_FILE, joined_votes, open_votes
from measurand.session.judge_grader import require_readout
from measurand.session.models import check_flags
from measurand.session.session import Session
from measurand.studies.judge import cases, verdicts


class JudgeOptions(NamedTuple):
    mode: str | None
    rubric: str | None
    prompt: object
    readout: str
    allow_ties: bool


class AuditOptions(NamedTuple):
    baseline: str | None
    human: str | None
    votes: object
    family: str | None
    difficulty: object


def ask_judge(
    session: Session, given: object, model: object, options: JudgeOptions, audit: AuditOptions
) -> Result:
    sources, settings = sources_of(given, "run or file"), session.settings
    for source in sources:
        if is_folder(source) and (source / VERDICTS_FILE).is_file():
            raise UsageError(
                f"{source} holds a judge's verdicts, so no model would be asked. To audit them, "
                "leave out -m and --dry-run. To judge again, name the runs that were judged."
            )
    outputs = read_outputs(sources, sheet=settings.sheet, encoding=settings.encoding)
    baseline = cases.model_named(audit.baseline, outputs.models)
    prompt = JudgePrompt(
        cases.mode_of(options.mode, outputs, options.rubric),
        chat=True,
        readout=options.readout,
        rubric=options.rubric or "",
        prompt=read_text(path_of(options.prompt)) if options.prompt else None,
        ties=options.allow_ties,
        max_tokens=settings.max_tokens,
    )
    prompt.check()
    table = cases.to_judge(outputs, prompt, baseline, audit.human, settings.limit)
    if baseline is None and len(outputs.models) == 2:
        baseline = outputs.models[0]
    table = _prepare_audit(session, sources, table, audit._replace(baseline=baseline))
    session.keep("cases", table)
    session.note(*cases.missing_responses(outputs))

    judge = session.open(model)
    prompt = replace(prompt, chat=judge.chat)
    trials = list(cases.trials(table, outputs, prompt))
    require_readout(trials[0], judge.backend)
    how = [f"read by {prompt.readout}", "chat template" if prompt.chat else "no chat template"]
    if prompt.mode == "pairwise":
        how = [*_against(table, baseline), *how, "in both orders"]
    _describe(session, judge.name, sources, prompt.mode, *how)
    session.record(asking=asdict(prompt))
    session.ask(judge, trials)
    return session.finish()


def refuse_without_judge(options: JudgeOptions, settings: Settings) -> None:
    check_flags(None, settings)
    flags = {
        "--mode": options.mode,
        "--rubric": options.rubric,
        "--prompt": options.prompt,
        "--limit": settings.limit,
        "--max-tokens": settings.max_tokens,
        "--readout": options.readout != "text",
        "--no-allow-ties": not options.allow_ties,
    }
    for flag, is_given in flags.items():
        if is_given:
            raise UsageError(f"{flag} needs a judge. Name one with -m.")


def audit_saved(
    session: Session, given: object, column: str | None, groups: Sequence[str], audit: AuditOptions
) -> Result:
    sources, settings = sources_of(given, "run or file"), session.settings
    tables, baselines = [], set()
    for source in sources:
        file, stored_baseline = _verdicts_file(source)
        expected = [*verdicts.EXPECTED, column, audit.human, *groups]
        frame = open_votes(file, expected, sheet=settings.sheet, encoding=settings.encoding)
        table, baseline = verdicts.saved(frame, verdict=column, human=audit.human, by=groups)
        tables.append(table)
        baselines.add(baseline or stored_baseline)
    table = pl.concat(tables, how="diagonal")
    baseline = cases.model_named(audit.baseline, verdicts.models_of(table))
    if baseline is None and len(baselines) == 1:
        baseline = baselines.pop()
    table = _prepare_audit(session, sources, table, audit._replace(baseline=baseline))
    judges = ", ".join(table["judge"].unique(maintain_order=True))
    how = _against(table, baseline)
    _describe(session, judges, sources, "pairwise", *how, "from saved verdicts")
    session.details["work"] = {}
    return session.finish(table.with_columns(trial=pl.int_range(pl.len())))


def _verdicts_file(source: Source) -> tuple[Source, str | None]:
    """With the baseline, if it is in a folder that names one."""
    if not is_folder(source):
        return source, None
    manifest = folder.read_run(source).manifest
    mode = manifest.get("asking", {}).get("mode", "pairwise")
    if manifest.get("study") != "judge" or mode != "pairwise":
        raise UsageError(f"{source} holds no verdicts on pairs. Name a judge with -m.")
    return source / VERDICTS_FILE, manifest.get("baseline")


def _prepare_audit(
    session: Session, sources: Sequence[Source], table: pl.DataFrame, audit: AuditOptions
) -> pl.DataFrame:
    """Store what the analysis needs, and return the table with any votes as its human labels."""
    if audit.votes is not None:
        if "model_a" not in table:
            raise UsageError("--votes are on pairs, so they need --mode pairwise.")
        votes = source_of(audit.votes, "votes")
        labels, cautions = joined_votes(table, votes)
        table = table.with_columns(human=labels)
        session.note(*cautions)
        if not table["human"].count():
            raise UsageError(f"No vote in {votes} is on one of these prompts and pairs.")
    if audit.difficulty is not None:
        session.keep("difficulty", _difficulty(source_of(audit.difficulty), table["prompt_id"]))
    session.record(sources=list(map(str, sources)), baseline=audit.baseline, family=audit.family)
    return table


def _difficulty(source: Source, prompts: pl.Series) -> pl.DataFrame:
    frame = read_frame(source, ("item", "prompt_id", "difficulty"))
    ids = frame.text(frame.need("item", "prompt_id"))
    table = pl.DataFrame({"prompt_id": ids, "difficulty": frame.numbers(frame.need("difficulty"))})
    table = table.drop_nulls().unique("prompt_id", keep="last", maintain_order=True)
    if len(absent := prompts.filter(~prompts.is_in(table["prompt_id"].implode()))):
        raise UsageError(f"{source} has no difficulty for the prompt {absent[0]}.")
    return table


def _against(pairs: pl.DataFrame, baseline: str | None) -> list[str]:
    return [f"win rates against {baseline}"] if baseline and verdicts.has_names(pairs) else []


def _describe(session: Session, judge: str, sources: Sequence[Source], *how: str) -> None:
    title = f"{judge} as judge of {', '.join(source.name for source in sources)}"
    session.describe(stem_of(sources[0]), *how, title=title)
