"""A command that is killed at a random moment resumes to the result of an unbroken one."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.fakes import questions

pytestmark = pytest.mark.slow
BOT = """
import os, signal, zlib

calls = 0

def reply(messages):
    global calls
    calls += 1
    if calls == int(os.environ["KILL_AT"]):
        os.kill(os.getpid(), signal.SIGKILL)
    return "ABCD"[zlib.crc32(str(messages).encode()) % 4]

def other(messages):
    return reply(messages[::-1] + ["other"])
"""
COMMANDS = {
    "experiment": ("run questions.csv -m bot.py:reply -m bot.py:other", 120),
    "conversation": ("run chats.jsonl -m bot.py:reply", 120),
    "settling": ("audit questions.csv -m bot.py:reply --settle --factors order,format", 500),
}


def start(line, folder, kill_at=0):
    words = [*line.split(), "--model-version", "1", "--json", "--out", f"{folder}/run"]
    env = os.environ | {"MEASURAND_CACHE": f"{folder}/cache", "KILL_AT": str(kill_at)}
    command = [sys.executable, "-m", "measurand", *words]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def outcome(process):
    result = json.loads(process.communicate()[0])
    return [x for x in result["estimates"] if not x["name"].startswith("latency")]


@pytest.mark.parametrize("name", COMMANDS)
def test_it_resumes_to_the_same_result(name):
    (line, calls), rng = COMMANDS[name], random.Random(name)
    questions(count=60)
    Path("bot.py").write_text(BOT)
    turns = ([{"user": f"Turn {t} of {n}", "contains": "A"} for t in range(3)] for n in range(40))
    Path("chats.jsonl").write_text("\n".join(json.dumps({"turns": own}) for own in turns))
    started = time.monotonic()
    unbroken = outcome(start(line, "unbroken"))
    seconds = time.monotonic() - started
    asking = start(line, "broken", rng.randrange(1, calls))
    asking.communicate()
    assert asking.returncode == -9
    # Also while it analyses and writes.
    writing = start(line, "broken")
    time.sleep(seconds * rng.uniform(0.6, 0.95))
    writing.kill()
    writing.communicate()
    assert unbroken and outcome(start(line, "broken")) == unbroken
