"""Start each version of the support bot, and run its tests.

    python examples/support_bot/run_tests.py

Version 2 has a planted fault. Its report shows the turn at which each conversation went wrong.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from threading import Thread

from service import make_server

HERE = Path(os.path.relpath(Path(__file__).parent))


def measurand(*arguments: object, **variables: str) -> None:
    words = list(map(str, arguments))
    print(f"\n$ measurand {shlex.join(words)}", flush=True)
    command = [sys.executable, "-m", "measurand", *words]
    if status := subprocess.run(command, env=os.environ | variables).returncode:
        sys.exit(status)


for version in (1, 2):
    with make_server(0, version) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        measurand(
            *("run", HERE / "tests_model_written.csv", "-m", HERE / "bot.yaml"),
            *("--model-version", version, "--out", f"runs/support-bot-{version}"),
            BOT_PORT=str(server.server_port),
        )
        server.shutdown()
