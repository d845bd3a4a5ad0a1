"""A secret is planted in each place, and looked for in all that was shown and written."""

import base64
import gzip
import json
import logging
import os
import re
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.cli import app
from measurand.core.secrets import masked_body, masked_url
from tests.fakes import questions
from tests.servers import Server, error, is_question

SECRET = "made0up1secret2value3"
BODIES = [
    {"api_key": SECRET},
    {"provider": [{"auth": {"user": "me", "pass": SECRET}}]},
    {"extra": {"openaiApiKey": SECRET}},
    {"extra_headers": {"X-Custom": SECRET}},
    {"note": f"sk-{SECRET}"},
    {"callback": f"https://me:{SECRET}@example.com/hook?sig={SECRET}"},
]


class Echoing(Server):
    """Answers under any path, and refuses one question with all that it was sent."""

    async def handle(self, request):
        body = await request.json()
        if "Question 1?" in json.dumps(body):
            return error(400, f"No: {request.url} {json.dumps(body)[-120:]} {request.headers}")
        self.log.append(body)
        return await self.respond("chat/completions", body)


def written():
    for path in (*Path("out").rglob("*"), *Path(os.environ["MEASURAND_CACHE"]).rglob("*")):
        if path.suffix == ".parquet":
            yield str(pl.read_parquet(path).to_dicts())
        elif path.is_file():
            yield (text := path.read_bytes().decode("latin-1"))
            for packed in re.findall(r'octet-stream">([^<]+)', text):
                yield from (
                    gzip.decompress(base64.b64decode(x)).decode() for x in packed.split(".")
                )


def assert_kept(caplog, *words, status=3):
    with caplog.at_level(logging.DEBUG, "measurand"):
        runs = [
            CliRunner().invoke(app, [*map(str, words), "--out", "out", flag])
            for flag in ("--dry-run", "--verbose", "--json")
        ]
    assert runs[-1].exit_code == status, runs[-1].output
    for text in (*("".join(run.output.split()) for run in runs), caplog.text, *written()):
        assert SECRET not in text, text[max(0, text.find(SECRET) - 200) :][:300]


@pytest.mark.parametrize(
    ("path", "flags"),
    [
        *(("", ["--extra-body", json.dumps(body)]) for body in BODIES),
        ("", ["--http-header", f"X-Team: {SECRET}"]),
        (f"?team={SECRET}", []),
        (f"/{SECRET}/v1", []),
    ],
    ids=range(9),
)
def test_a_flag_keeps_its_secret(path, flags, caplog):
    with Echoing("llama") as server:
        run = "run", questions(count=3), "-m", server.name, "--base-url", server.url + path
        assert_kept(caplog, *run, "--readout", "text", *flags)
        if "--extra-body" in flags:
            assert all(SECRET in json.dumps(body) for body in filter(is_question, server.log))


@pytest.mark.parametrize("body", [f'{{"api_key": "{SECRET}"', f'["{SECRET}"]'])
def test_a_malformed_body_is_not_repeated(body, caplog):
    run = "run", questions(count=3), "-m", "openai:m", "--base-url", "http://127.0.0.1:1/v1"
    assert_kept(caplog, *run, "--extra-body", body, status=2)


@pytest.mark.parametrize("is_broken", [False, True])
def test_an_endpoint_file_and_an_experiment_file_keep_theirs(is_broken, caplog):
    def save(name, content):
        Path(name).write_text(json.dumps(content).replace(f'{SECRET}"', SECRET, 99 * is_broken))
        return name

    status, task = 2 if is_broken else 3, questions(count=3)
    with Echoing("llama") as server:
        url = f"{server.url}/{SECRET}"
        bot = {"format": 1, "url": url, "headers": {"X-Team": SECRET}}
        bot |= {"body": {"messages": "{{messages}}", "model": "m", "max_tokens": 9, **BODIES[1]}}
        bot |= {"reply": {"text": "choices[0].message.content"}}
        assert_kept(caplog, "run", task, "-m", save("bot.yaml", bot), status=status)
        model = {"model": server.name, "base_url": url, "extra_body": BODIES[2]}
        experiment = {"format": 1, "models": [model], "tasks": [task]}
        assert_kept(caplog, "run", save("experiment.yaml", experiment), status=status)


def test_a_rerun_asks_for_the_secrets_again():
    with Echoing("llama") as server:
        given = {"base_url": f"{server.url}/{SECRET}", "extra_body": BODIES[0]}
        run = measurand.run(questions(count=1), server.name, **given).run
        for name, cause in (("base_url", "--extra-body"), ("extra_body", "--base-url")):
            with pytest.raises(UsageError, match=cause):
                measurand.rerun(run, **{name: given[name]})
        assert measurand.rerun(run, **given).estimate("flip_rate", readout="text").value == 0


def test_what_is_no_secret_is_shown():
    url = "https://x.example/openai/deployments/gpt-4o-mini-2024-07-18/v1?api-version=2024-10-21"
    schema = {"properties": {"token": {"type": "string"}}}
    body = {"top_k": 4, "eos_token": "</s>", "stop": ["***"], "guided_json": schema}
    assert masked_url(url) == url and masked_body(body) == body
