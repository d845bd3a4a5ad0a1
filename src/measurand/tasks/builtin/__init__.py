"""The built-in tasks.

Each module has `DATASET`, `VERSION` and `load(name)`, and may have `NAMES` and `SUMMARIES`.
One that sets `SEEDED` has `load(name, seed)`.
"""

from importlib import import_module

_MODULES = {
    "mmlu": "mmlu",
    "mmlu-pro": "mmlu_pro",
    "arc-challenge": "arc",
    "arc-easy": "arc",
    "truthfulqa": "truthfulqa",
    "gpqa-diamond": "gpqa",
    "bbh": "bbh",
    "hellaswag": "hellaswag",
    "winogrande": "winogrande",
    "piqa": "piqa",
    "boolq": "boolq",
    "simpleqa": "simpleqa",
    "gsm8k": "gsm8k",
    "mgsm": "mgsm",
    "math500": "math500",
    "aime24": "aime24",
    "aime25": "aime25",
    "humaneval": "humaneval",
    "ifeval": "ifeval",
    "mt-bench": "mt_bench",
    "lambada": "lambada",
    "wikitext": "wikitext",
}
BUILT_IN = {name: import_module(f"{__name__}.{module}") for name, module in _MODULES.items()}
# With the parts, such as mmlu/anatomy.
NAMES = [part for name, module in BUILT_IN.items() for part in getattr(module, "NAMES", [name])]
