"""Check a task's items, and whether a model can do without the questions."""

import sys
from pathlib import Path

import measurand

HERE = Path(__file__).parent
MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"

for finding in measurand.health(HERE / "quiz_model_written.csv", MODEL).findings:
    print(finding.level, finding.message)
