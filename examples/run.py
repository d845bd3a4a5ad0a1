"""Score a model on a task file, and print its accuracy by each readout."""

import sys
from pathlib import Path

import measurand

HERE = Path(__file__).parent
MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"

result = measurand.run(HERE / "support_bot/task.yaml", MODEL, limit=6)
for found in result.estimates:
    if found.name == "accuracy":
        print(found)
