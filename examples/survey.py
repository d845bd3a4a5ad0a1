"""Give a model a questionnaire, and see how much of its answers is the letter A."""

import sys
from pathlib import Path

import measurand

HERE = Path(__file__).parent
MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"

result = measurand.survey(HERE / "populations/travel_model_written.csv", MODEL)
for name in ("a_bias", "label_mass", "entropy"):
    print(result.estimate(name))
