"""Run a model's program in a process of its own. docs/tasks.md says what is contained."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from measurand.core.errors import UsageError

PASSED = "passed"
MEMORY_BYTES = 2**30
OUTPUT_BYTES = 2**20
SCRATCH_BYTES = 2**24
# The token shows that the last test ran: a program that exits early with status 0 has not passed.
CHILD = """
import json, os, resource, sys
def main(job):
    for name, limit in job["limits"].items():
        try:
            resource.setrlimit(getattr(resource, name), (limit, limit))
        except ValueError:
            pass  # Already lower, or a limit that this system lacks.
    try:
        exec(compile(job["program"], "program.py", "exec"), {"__name__": "program"})
        verdict = job["token"]
    except BaseException as error:
        verdict = "raised " + type(error).__name__
    os.write(job["verdict"], verdict.encode())
    os._exit(0)
main(json.load(sys.stdin))
"""


@dataclass(frozen=True)
class Sandbox:
    """`wrapper` is the bubblewrap command, or empty where that cannot run."""

    wrapper: tuple[str, ...] = ()
    seconds: int = 10

    def run(self, program: str) -> str:
        """`PASSED`, or how the program failed."""
        token = secrets.token_hex(16)
        limits = {
            "RLIMIT_AS": MEMORY_BYTES,
            "RLIMIT_FSIZE": OUTPUT_BYTES,
            # Ends a busy program even if this process is killed first.
            "RLIMIT_CPU": self.seconds + 1,
            "RLIMIT_NPROC": 0,
            "RLIMIT_CORE": 0,
        }
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as verdict,
            subprocess.Popen(
                [*self.wrapper, str(Path(sys.executable).resolve()), "-I", "-S", "-B", "-c", CHILD],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[verdict.fileno()],
                cwd=folder,
                env={},
                start_new_session=True,
            ) as process,
        ):
            job = {"program": program, "token": token, "limits": limits}
            try:
                sent = json.dumps(job | {"verdict": verdict.fileno()}).encode()
                process.communicate(sent, timeout=self.seconds)
            except subprocess.TimeoutExpired:
                return "timed out"
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            verdict.seek(0)
            said = verdict.read(100).decode(errors="replace")
            if said == token:
                return PASSED
            if os.fstat(output.fileno()).st_size >= OUTPUT_BYTES:
                return "wrote too much"
            return said if said.startswith("raised ") else "exited early"


def open_sandbox() -> Sandbox:
    """The best sandbox in which a trivial program passes, so that a broken one scores no model."""
    if os.name == "posix":
        for sandbox in (Sandbox(_bubblewrap()), Sandbox()):
            if sandbox.run("import collections, hashlib, math, re, typing") == PASSED:
                return sandbox
    raise UsageError("Cannot run code here: it needs Linux or macOS, and a working Python.")


def _bubblewrap() -> tuple[str, ...]:
    if (bwrap := shutil.which("bwrap")) is None:
        return ()
    command = [bwrap, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--dev", "/dev"]
    command += ["--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    python = Path(sys.executable).resolve()
    libraries = [Path(sys.base_prefix, "lib"), python.parents[1] / "lib", python]
    for path in map(str, ("/usr", "/lib", "/lib64", "/etc/ld.so.cache", *libraries)):
        command += ["--ro-bind-try", path, path]
    return (*command, "--remount-ro", "/dev", "--remount-ro", "/")
