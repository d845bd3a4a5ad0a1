"""The command line: parse, call a public function, print."""

import gc
import io
import sys

import typer

from measurand.cli import (
    arena,
    audit,
    calibration,
    compare,
    debias,
    demo,
    gate,
    health,
    judge,
    lm_eval,
    personality,
    rank,
    report,
    rerun,
    risk,
    run,
    score,
    survey,
    tasks,
)
from measurand.cli.shared import study_command
from measurand.core.options import (
    AuditOptions,
    HealthOptions,
    JudgeOptions,
    RerunOptions,
    RespondentOptions,
    RiskOptions,
    ScoreOptions,
)
from measurand.core.version import __version__

app = typer.Typer(
    help="Evaluate language models, with the evidence of whether to believe each score."
    "\n\nStart with: measurand demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(study_command(demo.demo, options=AuditOptions, without="Your file"))
app.command("run")(study_command(run.run))
app.command("audit")(study_command(audit.audit, options=AuditOptions))
app.command("score")(study_command(score.score, options=ScoreOptions))
app.command("compare")(study_command(compare.compare, options=None))
app.command("rerun")(study_command(rerun.rerun, options=RerunOptions))
app.add_typer(gate.app, name="gate")
app.command("judge")(study_command(judge.judge, options=JudgeOptions))
app.add_typer(arena.app, name="arena")
app.command("debias")(study_command(debias.debias, options=None))
app.command("survey")(study_command(survey.survey, options=RespondentOptions))
app.command("personality")(study_command(personality.personality, options=RespondentOptions))
app.command("risk")(study_command(risk.risk, options=RiskOptions))
app.command("calibration")(study_command(calibration.calibration, options=None))
app.command("rank")(study_command(rank.rank, options=None))
app.command("health", cls=health.ManyPaths)(study_command(health.health, options=HealthOptions))
app.command("report")(report.report)
app.command("tasks")(tasks.tasks)
app.command("lm-eval", context_settings=lm_eval.PASS_THROUGH)(lm_eval.lm_eval)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"measurand {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A result must not be lost to a character that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="measurand")
    finally:
        # Python would spend its last second collecting torch's objects, one by one.
        gc.freeze()
