"""Tell which tool wrote a file or folder, and read it with its own scores."""

from pathlib import Path

from measurand.core.settings import Settings
from measurand.files.sources import suffix_of
from measurand.files.tables import JSON, read_table
from measurand.runs.graded import read_graded, samples_in
from measurand.runs.imported import Imported
from measurand.runs.samples import is_samples_file
from measurand.runs.score_tables import read_score_table


def read_other_results(path: Path, metric: str, settings: Settings) -> list[Imported]:
    """Empty for a folder that holds none."""
    if path.is_dir():
        files = samples_in(path)
    elif suffix_of(path) in JSON and is_samples_file(read_table(path, originals=True)):
        files = [path]
    else:
        return read_score_table(path, settings, metric)
    if not files:
        return []
    table, facts = read_graded(files, metric)
    return [Imported(facts.pop("model", ""), str(path), table, facts)]
