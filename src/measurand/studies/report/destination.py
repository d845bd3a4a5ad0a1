"""What a path asks for, and whether a file that is there may be replaced."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from measurand.core.errors import UsageError
from measurand.runs import folder

Kind = Literal["html", "md", "tex", "csv", "svg", "pdf"]
_KINDS: dict[str, Kind] = {
    ".html": "html",
    ".htm": "html",
    ".md": "md",
    ".markdown": "md",
    ".tex": "tex",
    ".latex": "tex",
    ".csv": "csv",
    ".svg": "svg",
    ".pdf": "pdf",
}
# Any other ending is a folder's, as in qwen2.5 or report.final.
_OTHER_FILES = (
    *(".txt", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".parquet", ".rst", ".typ"),
    *(".xlsx", ".xls", ".ods", ".docx", ".doc", ".odt", ".rtf", ".pptx", ".zip", ".gz"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".tif", ".tiff", ".eps", ".ps", ".pgf"),
)
# An earlier report may be replaced, since it can be written again. A user's own page may not.
_REPORT_TITLE_END = b": measurand</title>"
# People edit tables and paste them into papers, so a mark alone does not make a file ours. `write`
# puts the file's checksum in place of the zeros, at the same length, which leaves a PDF whole.
STAMP = "measurand format 1 checksum 000000000000"
_STAMPED = re.compile(rb"measurand format 1 checksum [0-9a-f]{12}")


def kind_of(out: Path) -> Kind | None:
    """None for a folder."""
    suffix = out.suffix.lower()
    if suffix not in _KINDS and (out.is_file() or (suffix in _OTHER_FILES and not out.is_dir())):
        raise UsageError(
            f"--out cannot write a file like {out}. End the name in .md, .tex or .csv for the "
            "table, in .svg or .pdf for a chart, or in .html for the page."
        )
    return _KINDS.get(suffix)


def check_names(out: Path | None, csv: Path | None, charts: Path | None) -> None:
    if csv and csv.suffix.lower() != ".csv":
        raise UsageError(f"--write needs a file that ends in .csv, and {csv} does not.")
    if csv and out and csv.resolve() == out.resolve():
        raise UsageError(f"--out and --write both name {csv}. Give each a file of its own.")
    if charts and (charts.is_file() or charts.suffix.lower() in (*_KINDS, *_OTHER_FILES)):
        raise UsageError(f"--charts needs a folder, not {charts}. --out saves one chart to a file.")


def check_page(page: Path, runs: Sequence[Path]) -> None:
    is_its_own = len(runs) == 1 and page.resolve() == (runs[0] / folder.REPORT).resolve()
    if page.name == folder.REPORT and (page.parent / folder.MANIFEST).exists() and not is_its_own:
        raise UsageError(f"{page} is another run's report. Name another place with --out.")
    if page.is_file() and not is_its_own and _REPORT_TITLE_END not in page.read_bytes():
        raise UsageError(f"{page} is there, and is no report. Name another place with --out.")
    _check_place(page, runs, "--out")


def check_file(path: Path, content: bytes, runs: Sequence[Path], flag: str) -> None:
    _check_place(path, runs, flag)
    if not path.is_file() or (there := path.read_bytes()) in (b"", content):
        return
    stamps = set(_STAMPED.findall(there))
    if not any(_stamp(there.replace(stamp, STAMP.encode())) == stamp for stamp in stamps):
        cause = "was changed after" if stamps else "has no mark that"
        raise UsageError(
            f"{path} is already there, and {cause} measurand wrote it. "
            f"Delete it, or give {flag} another name."
        )


def _check_place(path: Path, runs: Sequence[Path], flag: str) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Delete it, or give {flag} another name.")
    if path.resolve() in [run.resolve() for run in runs]:
        raise UsageError(f"{path} is one of the files to read. Give {flag} another name.")
    folder.prepare(path.parent, flag=flag)


def _stamp(content: bytes) -> bytes:
    # Git may change the ends of lines.
    checksum = hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]
    return (STAMP[:-12] + checksum).encode()


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.replace(STAMP.encode(), _stamp(content)))
