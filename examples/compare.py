"""Score two files of saved responses, and test the difference item by item."""

from pathlib import Path

import measurand

HERE = Path(__file__).parent

new, old = (
    measurand.score(HERE / f"responses/{name}_model_written.csv") for name in ("new", "old")
)
print(measurand.compare([new.run, old.run]).estimate("difference"))
