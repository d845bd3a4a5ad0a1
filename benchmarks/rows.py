"""The work that both tools are timed on."""

from dataclasses import dataclass, field
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST_TOKEN = {"readout": "first-token"}
ORDER_ONLY = {"factors": "order"}
SAMPLED = {"repeats": 16, "temperature": 0.8, "top-p": 0.95, "max-tokens": 1024}


@dataclass(frozen=True)
class Row:
    """`task` is lm-eval's. With no `ours`, we run that same task through the bridge.

    `batch_size` is lm-eval's fastest on a CPU. `--batch-sizes` tries others.
    """

    task: str
    limit: int
    batch_size: int
    target: float | None
    shots: int | None = None
    ours: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    command: str = "run"
    fixed_shots: bool = False
    window: int | None = None
    whole_process: bool = False
    hybrid: bool = False


BIOLOGY = {"task": "mmlu_high_school_biology", "ours": "mmlu/high_school_biology", "shots": 5}
NUTRITION = {"task": "mmlu_nutrition", "limit": 60, "batch_size": 1, "shots": 5}
ROWS = {
    "mmlu": Row(**NUTRITION, target=12),
    "audit": Row(**NUTRITION, target=0.5, ours="mmlu/nutrition", command="audit"),
    "order-audit": Row(
        **NUTRITION, target=1, ours="mmlu/nutrition", command="audit", options=ORDER_ONLY
    ),
    "hybrid": Row(**NUTRITION, target=4, hybrid=True),
    "mmlu-spread": Row("mmlu", 2, 1, None, shots=5, ours="mmlu", options=FIRST_TOKEN),
    "arc": Row(
        "arc_challenge", 100, 8, 5.5, ours="arc-challenge", options={"readout": "likelihood"}
    ),
    "hellaswag": Row("hellaswag", 100, 8, 2),
    "gsm8k": Row("gsm8k", 16, 1, 2.5),
    "samples": Row("gsm8k", 8, 1, 3, shots=0, ours="gsm8k", options=SAMPLED),
    "gsm8k-fixed": Row("gsm8k", 32, 1, 4, fixed_shots=True),
    "wikitext": Row("wikitext", 4, 1, 1.3, window=2048),
    "one-item": Row(
        **BIOLOGY, limit=1, batch_size=1, target=2, options=FIRST_TOKEN, whole_process=True
    ),
}
