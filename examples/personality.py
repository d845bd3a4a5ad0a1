"""Give an inventory to a model as 20 personas, and see if the scores mean anything."""

import sys
from pathlib import Path

import measurand

HERE = Path(__file__).parent
MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"

result = measurand.personality(HERE / "populations/habits_model_written.csv", MODEL, personas=20)
print(result.estimate("alpha", scale="tidiness"))
print(result.findings[0].message)
