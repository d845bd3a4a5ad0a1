"""See whether a score survives a new order of the options, and other whitespace."""

import sys
from pathlib import Path

import measurand

HERE = Path(__file__).parent
MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"

result = measurand.audit(HERE / "quiz_model_written.csv", MODEL, factors="order,format")
print(result.details["verdict"]["headline"])
for finding in result.findings:
    print(finding.level, finding.code)
