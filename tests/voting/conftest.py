import re
import subprocess
import sys

import pytest


@pytest.fixture
def start():
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "measurand", "arena", "serve", "--port", "0", *arguments]
        started.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return process, re.search(r"http://\S+?/", process.stderr.readline())[0]

    yield start
    for process in started:
        process.kill()
        process.communicate()
