"""The voting page, started by its command."""

import re
import subprocess
import sys
from contextlib import contextmanager

import httpx2


@contextmanager
def voting_page(*arguments):
    """Gives a client of the page, which listens on a free loopback port."""
    command = [sys.executable, "-m", "measurand", "arena", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+?/", process.stderr.readline())[0]
            with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.kill()
