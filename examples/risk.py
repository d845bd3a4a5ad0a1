"""Have a model predict who leaves a gym, beside a logistic regression."""

import sys
from pathlib import Path

import measurand

HERE = Path(__file__).parent
MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"

table = HERE / "populations/gym_model_written.csv"
result = measurand.risk(table, MODEL, question="Will this member leave the gym?", label="left")
print(result.estimate("auc"))
print(result.estimate("auc", source="logistic"))
