"""Fetch the Census Bureau's one-year person files and dictionaries, and keep them in the cache."""

import logging
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.storage import cache_folder
from measurand.files.frames import Frame, as_frame
from measurand.studies.risk.acs import COLUMNS

SITE = "https://www2.census.gov/programs-surveys/acs"
# Earlier dictionaries are published as PDF alone.
FIRST_DICTIONARY = 2017
# Names the cache's folder. A change to `COLUMNS` needs a new one.
CENSUS_FORMAT = 1

log = logging.getLogger(__name__)


def _kept(name: str) -> Path:
    return cache_folder() / f"census-v{CENSUS_FORMAT}" / name


@contextmanager
def _downloaded(address: str, kept: Path, otherwise: str) -> Iterator[Path]:
    """The file, in a folder beside `kept`, so that only a whole one is ever moved there."""
    url = f"{os.environ.get('MEASURAND_CENSUS_URL', SITE).rstrip('/')}/{address}"
    kept.parent.mkdir(parents=True, exist_ok=True)
    log.warning("Downloading %s", url)
    with tempfile.TemporaryDirectory(dir=kept.parent) as temporary:
        path = Path(temporary, "download")
        try:
            with urlopen(url, timeout=60) as reply, path.open("wb") as stream:
                shutil.copyfileobj(reply, stream)
                if getattr(reply, "length", 0):
                    raise OSError("the download broke off")
            yield path
        except (
            OSError,
            HTTPException,
            ValueError,
            zipfile.BadZipFile,
            pl.exceptions.PolarsError,
        ) as error:
            raise UsageError(f"Cannot get {url}: {error}. {otherwise}") from error


def dictionary_for(year: int, beside: Path | None) -> Path:
    """That year's from the folder of the file `beside`, from the cache, or from the Bureau."""
    near = sorted(beside.parent.iterdir()) if beside else []
    if local := [p for p in near if re.fullmatch(rf"(?i)pums.*dictionary_{year}\.csv", p.name)]:
        return local[0]
    name, advice = f"PUMS_Data_Dictionary_{year}.csv", "Name a file of codes with --dictionary."
    if year < FIRST_DICTIONARY:
        raise UsageError(
            f"The Census Bureau has no dictionary of {year} as CSV. Give a later year's with "
            "--dictionary, and then with another --dictionary the codes that differ."
        )
    if not (kept := _kept(name)).exists():
        with _downloaded(f"tech_docs/pums/data_dict/{name}", kept, advice) as path:
            if b"VAL," not in path.read_bytes():
                raise ValueError("the reply is no data dictionary")
            path.replace(kept)
    return kept


def person_records(year: int, states: Sequence[str]) -> Frame:
    """With no `states`, the whole country. Only the tasks' columns are kept."""
    paths = [_person_file(year, state) for state in dict.fromkeys(map(str.lower, states or ["us"]))]
    return as_frame(
        paths[0], pl.concat([pl.read_parquet(p, glob=False) for p in paths], how="diagonal")
    )


def _person_file(year: int, state: str) -> Path:
    if not re.fullmatch("[a-z]{2}", state):
        raise UsageError(f"--state {state!r} must be a postal code, such as CA.")
    if (kept := _kept(f"persons-{year}-{state}.parquet")).exists():
        return kept
    advice = "Check --year and --state, or name a person file, with --task."
    with _downloaded(f"data/pums/{year}/1-Year/csv_p{state}.zip", kept, advice) as path:
        with zipfile.ZipFile(path) as archive:
            names = sorted(name for name in archive.namelist() if name.lower().endswith(".csv"))
            parts = [archive.extract(name, path.parent) for name in names]
        scans = [pl.scan_csv(part, infer_schema=False, glob=False) for part in parts]
        records = pl.concat(scans, how="diagonal")
        columns = [c for c in records.collect_schema().names() if c.upper() in COLUMNS]
        records.select(columns).sink_parquet(draft := path.with_name("draft"))
        draft.replace(kept)
    return kept
