"""The command line: parse, call a public function, print."""

import gc
import inspect
import io
import sys
from collections.abc import Callable

import typer

from measurand import studies
from measurand.cli.commands import add_command, reported_errors
from measurand.core import plugins
from measurand.core.version import __version__

# The commands by job, in the order of --help.
JOBS = {
    "Score a model": ("demo", "run", "score", "tasks", "lm-eval"),
    "Check a score": ("audit", "health", "rerun"),
    "Decide between models": ("compare", "report", "rank"),
    "Judge open answers": ("judge", "debias", "arena"),
    "Use a model as an instrument": ("risk", "calibration", "survey", "personality", "gate"),
}
_JOB_OF = {name: job for job, names in JOBS.items() for name in names}
# Every argument, `--help` among them, belongs to the program that is started.
PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def _new_app(help_: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help_, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


app = _new_app(
    "Evaluate language models, with the evidence of whether to believe each score."
    "\n\nStart with: measurand demo"
)


def _add_built_in() -> None:
    commands = [command for study in studies.BUILT_IN for command in studies.commands_of(study)]
    commands.sort(key=lambda x: list(_JOB_OF).index(x.name.split()[0]))
    groups = {"": app}
    for command in commands:
        group, _, name = command.name.rpartition(" ")
        if group not in groups:
            about = inspect.getdoc(sys.modules[f"{studies.__name__}.{command.study.name}"])
            groups[group] = _new_app(f"{about}\n\nExample: {command.example}")
            app.add_typer(groups[group], name=group, rich_help_panel=_JOB_OF[group])
        add_command(groups[group], name, command, None if group else _JOB_OF[name])


def _installed(study: str) -> Callable[[typer.Context], None]:
    """Another package is imported only for its own command, so it slows and breaks no other."""

    def start(context: typer.Context) -> None:
        with reported_errors(""):
            (command,) = studies.commands_of(study)
        inner = _new_app()
        add_command(inner, study, command)
        inner(context.args, prog_name=f"measurand {study}")

    return start


def lm_eval(context: typer.Context) -> None:
    """Run lm-eval's own command line, with our engine behind --model hf.

    Example: measurand lm-eval --model hf --model_args pretrained=gpt2 --tasks piqa
    """
    from measurand.bridge.command import run_lm_eval

    with reported_errors("With --use_cache, lm-eval has kept the replies so far."):
        run_lm_eval(context.args)


_add_built_in()
app.command("lm-eval", context_settings=PASS_THROUGH, rich_help_panel=_JOB_OF["lm-eval"])(lm_eval)
for _name, _point in plugins.installed("studies").items():
    if _name not in studies.BUILT_IN:
        _help = f"From the package {_point.dist.name if _point.dist else _point.module}."
        app.command(_name, help=_help, context_settings=PASS_THROUGH)(_installed(_name))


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
