"""The built-in tasks. Each module has `DATASET`, `VERSION` and `load(name)`."""

from types import ModuleType

from measurand.tasks.builtin import (
    arc,
    boolq,
    gsm8k,
    hellaswag,
    humaneval,
    lambada,
    math500,
    mmlu,
    mmlu_pro,
    piqa,
    truthfulqa,
    wikitext,
    winogrande,
)

BUILT_IN: dict[str, ModuleType] = {
    "mmlu": mmlu,
    "mmlu-pro": mmlu_pro,
    "arc-challenge": arc,
    "arc-easy": arc,
    "truthfulqa": truthfulqa,
    "hellaswag": hellaswag,
    "winogrande": winogrande,
    "piqa": piqa,
    "boolq": boolq,
    "gsm8k": gsm8k,
    "math500": math500,
    "humaneval": humaneval,
    "lambada": lambada,
    "wikitext": wikitext,
}
