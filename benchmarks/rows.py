"""The work that both tools are timed on."""

from dataclasses import dataclass, field
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST_TOKEN = {"readout": "first-token"}
ORDER_ONLY = {"factors": "order"}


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


BIOLOGY = {"task": "mmlu_high_school_biology", "ours": "mmlu/high_school_biology", "shots": 5}
ROWS = {
    "mmlu": Row(**BIOLOGY, limit=100, batch_size=1, target=8, options=FIRST_TOKEN),
    "audit": Row(**BIOLOGY, limit=100, batch_size=1, target=1, command="audit", options=ORDER_ONLY),
    "mmlu-spread": Row("mmlu", 2, 1, None, shots=5, ours="mmlu", options=FIRST_TOKEN),
    "arc": Row(
        "arc_challenge", 200, 8, 4.5, ours="arc-challenge", options={"readout": "likelihood"}
    ),
    "hellaswag": Row("hellaswag", 100, 8, 2),
    "gsm8k": Row("gsm8k", 32, 1, 2),
    "gsm8k-fixed": Row("gsm8k", 32, 1, 4, fixed_shots=True),
    "wikitext": Row("wikitext", 4, 1, 1.3, window=2048),
    "one-item": Row(
        **BIOLOGY, limit=1, batch_size=1, target=2, options=FIRST_TOKEN, whole_process=True
    ),
}
