"""The archive of what the release wrote, and how to run a case among its files.

In the archive, inputs/ holds the files that every case starts with, cache/ the replies of all the
cases, printed/NAME.json a case's exit status and output, and written/NAME/ the files that it wrote.
"""

import json
import shlex
import tarfile
from contextlib import nullcontext
from functools import cache
from pathlib import Path

from typer.testing import CliRunner

from measurand.cli import app
from tests.released.cases import CASES
from tests.released.fakes import Hosted
from tests.servers import Server

HERE = Path(__file__).parent
ARCHIVE = HERE / "written.tar.xz"
# Stands for a mock server's address, whose port changes.
ADDRESS = "http://mock.invalid"


@cache
def archived():
    """Each file's bytes, by its path in the archive."""
    with tarfile.open(ARCHIVE) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def files_under(folder):
    """The archive's files in `folder`, by their paths from there."""
    return {
        name.removeprefix(f"{folder}/"): content
        for name, content in archived().items()
        if name.startswith(f"{folder}/")
    }


def unpack(folder, into="."):
    for name, content in files_under(folder).items():
        path = Path(into, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def restore(*names):
    """Put the inputs, and the files that the release wrote in these cases, in the working folder.

    A case's run folder is then runs/NAME.
    """
    unpack("inputs")
    for name in names:
        for earlier in (*CASES[name].after, name):
            unpack(f"written/{earlier}")


def printed(name):
    """What `run_case` gave on the release."""
    return json.loads(archived()[f"printed/{name}.json"])


def recorded(name):
    """One of the JSON files of expected values."""
    return json.loads((HERE / f"{name}.json").read_bytes())


def invoke(name, *flags):
    """Run a case in the working folder. Gives the outcome, and its mock server if it has one."""
    case = CASES[name]
    with Server(case.server, Hosted()) if case.server else nullcontext() as server:
        meanings = {"OUT": f"runs/{name}", "URL": server and server.url}
        words = [meanings.get(word, word) for word in shlex.split(case.line)]
        return CliRunner().invoke(app, [*words, *flags], catch_exceptions=False), server


def run_case(name):
    """The exit status, the object that `--json` printed, and the requests that a server got."""
    outcome, server = invoke(name, "--json")
    text = outcome.stdout
    if server:
        text = text.replace(server.url.removesuffix("/v1"), ADDRESS)
    return {
        "status": outcome.exit_code,
        "result": json.loads(text or "null"),
        "sent": server.log if server else [],
        "stderr": outcome.stderr,
    }
