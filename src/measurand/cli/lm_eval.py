import typer

from measurand.cli.shared import reported_errors

# Every argument, `--help` among them, belongs to lm-eval.
PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def lm_eval(context: typer.Context) -> None:
    """Run lm-eval's own command line, with our engine behind --model hf.

    Example: measurand lm-eval --model hf --model_args pretrained=gpt2 --tasks piqa
    """
    from measurand.bridge.command import run_lm_eval

    with reported_errors(resume="With --use_cache, lm-eval has kept the replies so far."):
        run_lm_eval(context.args)
