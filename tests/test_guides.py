"""The commands of the three guides, as they stand in their pages."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.thinking_servers import Thinker

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def follow(guide, replacements=()):
    """Each block of YAML is saved under the name in its first line. Gives what was printed."""
    text = (ROOT / "docs" / guide).read_text()
    for old, new in dict(replacements).items():
        assert old in text
        text = text.replace(old, str(new))
    shutil.copytree(ROOT / "examples", "examples")
    for name, content in re.findall(r"```yaml\n# (\S+)\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(content)
    blocks = [x for x in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) if "pip install" not in x]
    script = "\n".join(["trap 'kill $(jobs -p) 2>/dev/null || true' EXIT", *blocks])
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
    return done.returncode, " ".join(done.stdout.split()), done.stderr


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_a_chatbots_build_fails_when_it_gets_worse():
    status, said, errors = follow("guide-chatbot.md", {"8701": free_port(), "8702": free_port()})
    assert status == 1, errors
    assert "96.7%" in said and "<failure" in Path("results.xml").read_text()


def test_three_models_give_a_table_and_a_sentence(tiny_llama):
    shutil.copytree(tiny_llama, "second")
    with Thinker() as server:
        stand_ins = {"HuggingFaceTB/SmolLM2-135M-Instruct": tiny_llama, "sample: 200": "sample: 4"}
        stand_ins |= {"HuggingFaceTB/SmolLM2-360M-Instruct": Path("second").resolve()}
        stand_ins |= {"http://localhost:8000/v1": server.url, "--budget 20m": "--budget 200"}
        stand_ins |= {"arc-challenge": "examples/quiz_model_written.csv"}
        status, said, errors = follow(
            "guide-paper.md", stand_ins | {"--settle": "--settle --factors order"}
        )
    assert status == 0, errors
    assert "reasoner" in Path("table.tex").read_text() and "Believe it?" in said


def test_a_claimed_gain_is_held_to_the_samples(inspect_logs):
    shutil.copytree(inspect_logs, "logs")
    for name, right in (("baseline", 20), ("claimed", 23)):
        rows = [
            {"doc_id": n, "doc": {"question": f"{n} + 1?"}, "target": str(n + 1), "filter": "none"}
            | {"arguments": {"gen_args_0": {"arg_0": f"{n} + 1?", "arg_1": {}}}}
            | {"resps": [[str(n + (n < right))]], "filtered_resps": [str(n + (n < right))]}
            | {"metrics": ["exact_match"], "exact_match": float(n < right)}
            for n in range(40)
        ]
        Path(name).mkdir()
        samples = Path(name, "samples_sums_2026-01-01T00-00-00.jsonl")
        samples.write_text("\n".join(map(json.dumps, rows)))
    status, said, errors = follow("guide-review.md")
    assert status == 0, errors
    assert "no clear winner" in said and "mockllm/big" in said
