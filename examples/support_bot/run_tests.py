"""Start each version of the support bot, run its tests, and compare the two as a build would.

    python examples/support_bot/run_tests.py

Version 2 has a planted fault, so the comparison exits with status 1, and names the turn at which
each conversation went wrong. This script succeeds if the fault is caught.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from threading import Thread

from service import make_server

HERE = Path(os.path.relpath(Path(__file__).parent))


def measurand(*arguments: object, expected_status: int = 0, **variables: str) -> None:
    words = list(map(str, arguments))
    print(f"\n$ measurand {shlex.join(words)}", flush=True)
    command = [sys.executable, "-m", "measurand", *words]
    status = subprocess.run(command, env=os.environ | variables).returncode
    if status != expected_status:
        sys.exit(f"Its exit status was {status}, and {expected_status} was expected.")


for version in (1, 2):
    with make_server(0, version) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        measurand(
            *("run", HERE / "tests_model_written.csv", "-m", HERE / "bot.yaml"),
            *("--model-version", version, "--out", f"runs/support-bot-{version}"),
            BOT_PORT=str(server.server_port),
        )
        server.shutdown()

measurand(
    *("compare", "runs/support-bot-1", "runs/support-bot-2", "--fail-on", "regression"),
    expected_status=1,
)
print("\nThe comparison exited with status 1, which would fail a build.")
