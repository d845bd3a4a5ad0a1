"""Freeze a protocol, and see whether a model's logit margin is a scale. It runs once a folder."""

import sys
from pathlib import Path

import measurand

MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"

protocol = Path("numbers.yaml")
measurand.gate_init(protocol, [MODEL])
measurand.gate_freeze(protocol)
print(measurand.gate_run(protocol).findings[0].message)
