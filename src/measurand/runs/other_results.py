"""Tell which tool wrote a file or folder, and read it with its own scores."""

from dataclasses import replace
from pathlib import Path

from measurand.core.settings import Settings
from measurand.files.sources import suffix_of
from measurand.files.tables import JSON, read_table
from measurand.runs.graded import read_graded, samples_in
from measurand.runs.imported import Imported
from measurand.runs.inspect_files import logs_in
from measurand.runs.inspect_logs import read_inspect
from measurand.runs.samples import is_samples_file
from measurand.runs.score_tables import read_score_table


def read_other_results(
    path: Path, metric: str, settings: Settings, *, unscored: bool = False
) -> list[Imported]:
    """Empty for a folder that holds none. With `unscored`, Inspect's logs need no scores."""
    logs = logs_in(path)
    if path.is_dir():
        samples = samples_in(path)
    elif logs:
        samples = []
    elif suffix_of(path) in JSON and is_samples_file(
        read_table(path, encoding=settings.encoding, originals=True)
    ):
        samples = [path]
    else:
        return read_score_table(path, settings, metric)
    models = read_inspect(logs, metric, unscored=unscored) if logs else []
    models += read_graded(samples, metric) if samples else []
    return [replace(model, source=str(path)) for model in models]
