"""Have a model judge two others' responses in both orders, and audit that judge."""

import sys
from pathlib import Path

import measurand

HERE = Path(__file__).parent
MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"

files = [HERE / f"responses/{name}_model_written.csv" for name in ("old", "new")]
result = measurand.judge(files, MODEL, mode="pairwise", readout="first-token", limit=6)
for finding in result.findings:
    print(finding.level, finding.message)
