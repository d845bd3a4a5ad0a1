"""Record the expected values. Run this against commit 78af239, and never against later code.

A test that fails here says that the code has changed, so recording again is no way to mend it.
To add a case, check out that commit as RELEASE, copy this folder into its tests/, and there run:

    PYTHONPATH=src python -m tests.released.record [VIEWS]

Then copy the archive and the JSON files back. The folder VIEWS gets each case's terminal output
and report, which are not pinned.
"""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest

import measurand
from tests.released import hashes, internals, surface
from tests.released.cases import CASES
from tests.released.inputs import write_inputs
from tests.released.stored import ADDRESS, ARCHIVE, HERE, invoke, run_case

SOURCE = Path(measurand.__file__).parent
RELEASED_SOURCE = "53e43243867607f9a52b3a4b10e19993b35a0cfd4fe0ad9260065360c12de525"


def source_hash():
    files = sorted(SOURCE.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def read_files(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def neutral(text):
    """Without the recording machine's folders, platform and ports."""
    text = re.sub(r'"directory": ".*?"', '"directory": "."', text)
    text = text.replace(str(SOURCE), "measurand").replace(platform.platform(), "recorded")
    return re.sub(r"http://127\.0\.0\.1:\d+", ADDRESS, text)


@contextmanager
def workplace(root, after=(), cache=None):
    """A working folder as `stored.restore` makes it, with an empty cache unless one is named."""
    with tempfile.TemporaryDirectory() as place, tempfile.TemporaryDirectory() as empty:
        for folder in ("inputs", *(f"written/{name}" for name in after)):
            shutil.copytree(root / folder, place, dirs_exist_ok=True)
        os.environ["MEASURAND_CACHE"] = str(cache or empty)
        with chdir(place):
            yield Path(place)


def record_case(root, name):
    case = CASES[name]
    with workplace(root, case.after) as place:
        before, printed = read_files(place), run_case(name)
        written = {path: new for path, new in read_files(place).items() if before.get(path) != new}
    notes = printed.pop("stderr")
    print(name, printed["status"], notes if printed["status"] > 1 else "")
    printed["files"] = list(written)
    (root / "printed" / f"{name}.json").write_text(neutral(json.dumps(printed)), encoding="utf-8")
    (root / "written" / name).mkdir(parents=True)
    for path, content in written.items():
        if path.endswith(("manifest.json", "result.json")):
            content = neutral(content.decode()).encode()
        if not path.endswith(".html"):
            (root / "written" / name / path).parent.mkdir(parents=True, exist_ok=True)
            (root / "written" / name / path).write_bytes(content)
    # A server's replies are stored under its port, so they would never be found again.
    if not case.server:
        with workplace(root, case.after, root / "cache"):
            invoke(name, "--json")


def record_views(root, name, views):
    with workplace(root, CASES[name].after) as place:
        outcome, _ = invoke(name)
        (views / f"{name}.txt").write_text(outcome.stdout, encoding="utf-8")
        (views / f"{name}.stderr").write_text(outcome.stderr, encoding="utf-8")
        for page in place.rglob("*.html"):
            shutil.copy(page, views / f"{name}.html")


def record_values(root):
    with workplace(root):
        probed = hashes.probe_outcomes()
    with workplace(root):
        found = {name: compute() for name, compute in hashes.KINDS.items()}
    for name, values in {"hashes": found | {"probes": probed}, "surface": surface.whole()}.items():
        (HERE / f"{name}.json").write_text(as_lines(values) + "\n", encoding="utf-8")


def as_lines(value, indent=""):
    """JSON with a line for each innermost object."""
    if not isinstance(value, dict) or len(json.dumps(value)) < 160:
        return json.dumps(value)
    lines = [f"{indent} {json.dumps(k)}: {as_lines(v, indent + ' ')}" for k, v in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def write_archive(root):
    (root / "cache" / "file-hashes-v1.sqlite").unlink(missing_ok=True)
    files = read_files(root)
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        # Files of one kind compress best side by side.
        for name in sorted(files, key=lambda name: (Path(name).suffix, Path(name).name, name)):
            member = tarfile.TarInfo(name)
            member.size = len(files[name])
            archive.addfile(member, io.BytesIO(files[name]))


def main(views=None):
    if source_hash() != RELEASED_SOURCE:
        sys.exit(f"{SOURCE} is not the source of 78af239.")
    with tempfile.TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        root = Path(temporary)
        internals.register_fakes(patch)
        for folder in ("inputs", "printed"):
            (root / folder).mkdir()
        os.environ["MEASURAND_CACHE"] = str(root / "cache")
        with chdir(root / "inputs"):
            write_inputs(SOURCE.parents[1] / "examples")
        with pytest.MonkeyPatch.context() as quick:
            internals.skip_charts(quick)
            for name in CASES:
                record_case(root, name)
        write_archive(root)
        record_values(root)
        if views:
            views.mkdir(parents=True, exist_ok=True)
            for name in CASES:
                record_views(root, name, views)


if __name__ == "__main__":
    main(*(Path(name).resolve() for name in sys.argv[1:]))
