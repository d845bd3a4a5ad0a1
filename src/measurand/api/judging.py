"""judge: a model's verdicts on open-ended responses, or saved ones, with an audit of the judge."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from measurand.api.collecting import few_collections
from measurand.session.reach import require_readout
from measurand.api.saving import paths_of, save
from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.options import JudgeOptions, parse_settings
from measurand.core.records import Finding, Result
from measurand.core.settings import Settings, names_in
from measurand.core.storage import Location
from measurand.files.frames import read_frame
from measurand.files.sources import path_of
from measurand.files.tables import read_text
from measurand.runs import folder
from measurand.runs.chat_layouts import find_frames
from measurand.runs.observations import tabulate
from measurand.runs.outputs import Outputs, read_outputs
from measurand.runs.preferences import joined_votes, open_votes
from measurand.session.models import cautions, check_flags, described, open_backend, running
from measurand.studies.judge import analysis, cases, verdicts
from measurand.runs.judge_prompts import JudgePrompt


@few_collections()
def judge(
    sources: Location | Sequence[Location],
    model: Location | Backend | None = None,
    *,
    mode: str | None = None,
    baseline: str | None = None,
    rubric: str | None = None,
    prompt: Location | None = None,
    allow_ties: bool = True,
    readout: str = "text",
    human: str | None = None,
    votes: Location | None = None,
    judge: str | None = None,
    by: str | Sequence[str] = (),
    family: str | None = None,
    difficulty: Location | None = None,
    out: Location | None = None,
    **options: Unpack[JudgeOptions],
) -> Result:
    """Have `model` judge the responses in `sources`. With no model, they hold saved verdicts.

    `mode` is pairwise, rubric or reference, and `prompt` a Jinja file that replaces our prompt.
    """
    settings, paths = parse_settings(options, JudgeOptions), paths_of(sources, "run or file")
    check_flags(model, settings)
    folder.prepare(Path(out or "runs"))
    by = names_in(by)
    if model is None:
        asked = {"mode": mode, "rubric": rubric, "prompt": prompt, "limit": settings.limit}
        asked |= {"max-tokens": settings.max_tokens, "readout": readout != "text"}
        asked |= {"no-allow-ties": not allow_ties}
        for name in (name for name, value in asked.items() if value):
            raise UsageError(f"--{name} needs a judge. Name one with -m.")
        table, own = _saved(paths, settings, judge, human, by)
        observations, design, notes = table, dict[str, Any](), list[Finding]()
    else:
        if judge or by:
            raise UsageError("--judge and --by are for saved verdicts. Leave -m out.")
        outputs = read_outputs(paths, sheet=settings.sheet, encoding=settings.encoding)
        own = cases.named(baseline, outputs.models)
        own = own or (outputs.models[0] if len(outputs.models) == 2 else None)
        text = read_text(Path(prompt)) if prompt else None
        chosen = cases.mode_of(mode, outputs, rubric)
        asking = JudgePrompt(chosen, True, readout, rubric or "", text, allow_ties, settings.max_tokens)
        asking.check()
        table = cases.to_judge(outputs, chosen, baseline and own, human, settings.limit)
    if votes:
        if "model_a" not in table:
            raise UsageError("--votes are on pairs, so they need --mode pairwise.")
        table = table.with_columns(human=joined_votes(table, path_of(votes)))
        if not table["human"].count():
            raise UsageError(f"No vote in {votes} is on one of these prompts and pairs.")
    hardness = _difficulty(Path(difficulty), table) if difficulty else None
    if model is not None:
        table, observations, design, notes = _ask(table, outputs, asking, model, settings)
    if "model_a" in table:
        models = pl.concat([table["model_a"], table["model_b"]]).unique().to_list()
        own = cases.named(baseline, models) or own
        found = analysis.of_pairs(table, baseline=own, family=family, difficulty=hardness)
    else:
        found = analysis.of_singles(table, asking.mode)
    judges = ", ".join(table["judge"].unique(maintain_order=True))
    about = {
        "title": f"{judges} as judge of {', '.join(path.name for path in paths)}",
        "subtitle": _subtitle(found.details, design),
    }
    work = design.pop("work", {})
    given = {"sources": list(map(str, paths)), "baseline": own, "family": family}
    manifest = folder.new_manifest(
        {"command": "judge", "study": "judge", **given, **design},
        outcome=(table.hash_rows().sum(), found.estimates),
    )
    run = Path(out or folder.default_folder("judge", paths[0].stem, manifest["id"]))
    details = {"about": about, **found.details, "work": work}
    result = Result("judge", found.estimates, (*notes, *found.findings), details, run)
    return save(manifest, observations, result, {folder.VERDICTS: table})


def _subtitle(details: Mapping[str, Any], design: Mapping[str, Any]) -> str:
    parts = [details["mode"]]
    parts += [f"win rates against {details['baseline']}"] if details.get("baseline") else []
    if asking := design.get("asking"):
        parts += [f"read by {asking['readout']}", f"{'' if asking['chat'] else 'no '}chat template"]
        parts += ["in both orders"] if details["mode"] == "pairwise" else []
    else:
        parts.append("from saved verdicts")
    return ", ".join(parts)


def _saved(
    paths: Sequence[Path],
    settings: Settings,
    verdict: str | None,
    human: str | None,
    by: Sequence[str],
) -> tuple[pl.DataFrame, str | None]:
    parts = []
    for path in paths:
        manifest = folder.read_run(path)[0] if path.is_dir() else {}
        if manifest:
            mode = manifest.get("asking", {}).get("mode", "pairwise")
            if manifest["study"] != "judge" or mode != "pairwise":
                raise UsageError(f"{path} holds no verdicts on pairs. Name a judge with -m.")
            path = path / folder.VERDICTS
        expected = [*verdicts.EXPECTED, verdict, human, *by]
        frame = open_votes(path, expected, sheet=settings.sheet, encoding=settings.encoding)
        table, baseline = verdicts.saved(frame, verdict=verdict, human=human, by=by)
        parts.append((table, baseline or manifest.get("baseline")))
    baselines = {baseline for _, baseline in parts}
    table = pl.concat([table for table, _ in parts], how="diagonal")
    return table, baselines.pop() if len(baselines) == 1 else None


def _difficulty(path: Path, table: pl.DataFrame) -> dict[str, float]:
    frame = read_frame(path, ("item", "prompt_id", "difficulty"))
    keys, values = (
        frame.text(frame.need("item", "prompt_id")),
        frame.numbers(frame.need("difficulty")),
    )
    known = {key: value for key, value in zip(keys, values, strict=True) if value is not None}
    for key in (key for key in table["prompt_id"] if key not in known):
        raise UsageError(f"{path} has no difficulty for the prompt {key}.")
    return known


def _ask(
    table: pl.DataFrame,
    outputs: Outputs,
    asking: JudgePrompt,
    model: Location | Backend,
    settings: Settings,
) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, Any], list[Finding]]:
    """The verdicts, the observations, what the manifest says of them, and any cautions."""
    backend = open_backend(model, settings)
    asking = replace(asking, chat=backend.has_chat_template)
    trials = cases.trials(table, outputs, asking)
    require_readout(trials[0], backend)
    with running(backend, settings) as runner:
        readings = runner.read(trials)
        frames = find_frames([trials[0].prompt.context], runner)
        work = runner.work()
    table = cases.with_verdicts(table, asking, trials, readings).with_columns(
        judge=pl.lit(backend.name)
    )
    design = {
        "model": described(backend),
        "asking": {name: value for name, value in vars(asking).items() if name[0] != "_"},
        "frames": frames,
        "work": work,
    }
    notes = [*cases.obstacles(readings, asking, trials), *cases.of_outputs(outputs)]
    notes += cautions(backend)
    return table, tabulate(repeat(backend.name), trials, readings), design, notes
