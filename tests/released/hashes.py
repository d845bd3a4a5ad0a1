"""Computes each hash that is stored, from fixed inputs. hashes.json holds what the release gave."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import measurand
from measurand import Item, Subtask, Task
from measurand.backends.protocol import (
    Distribution,
    Generate,
    Generated,
    Hidden,
    NextToken,
    Render,
    Rolled,
    Rolling,
    Sampling,
    Score,
    Scored,
    State,
)
from tests.released import internals
from tests.released.fakes import Hosted
from tests.released.internals import Message, Usage
from tests.released.stored import ADDRESS
from tests.servers import Server

TEXT = 'Où est le "café"?\t猫 \\ 🙂\n'
CONTEXTS = {
    "plain": TEXT,
    "empty": "",
    "chat": (Message("user", TEXT),),
    "prefilled chat": (
        Message("system", "Sé breve."),
        Message("user", "1?"),
        Message("assistant", "A"),
        Message("user", TEXT),
        Message("assistant", "Voilà:"),
    ),
}
USAGE = Usage(
    prompt_tokens=9,
    cached_tokens=0,
    completion_tokens=3,
    reasoning_tokens=1,
    served_model="mock-1",
    server_fingerprint="fp_1",
)
REPLIES = {
    "scored": Scored(-1.25, 2, False),
    "scored, in full": Scored(-1e-7, 2, True, truncated=3, straddled=True, usage=USAGE),
    "distribution": Distribution((-0.5, -float("inf")), " é"),
    "distribution, in full": Distribution(
        (-0.5, -9.0),
        "A",
        shared_prefix=" ",
        truncated=1,
        censored=(False, True),
        written_token="B",
        usage=Usage(prompt_tokens=4),
    ),
    "generated": Generated(TEXT, "end"),
    "generated, in full": Generated(
        "A", "stop", stop_string="\n", truncated=2, reasoning=TEXT, usage=USAGE
    ),
    "rolled": Rolled(-80.5, 40, 16, 8),
    "rolled, in full": Rolled(-80.5, 40, 0, 0, usage=USAGE, min_k=-6.5),
    "state": State("AACAPw=="),
    "state, in full": State("AACAPw==", truncated=5, usage=USAGE),
}


def database(name):
    return closing(sqlite3.connect(Path(os.environ["MEASURAND_CACHE"], f"{name}-v1.sqlite")))


def request_keys():
    requests = {"rolling": Rolling(TEXT), "rolling, with a stride": Rolling(TEXT, stride=8)}
    for shape, context in CONTEXTS.items():
        kinds = {
            "score": Score(context, " oui ü"),
            "next token": NextToken(context, ("A", "É"), ("", " ")),
            "single next token": NextToken(context, ("A", "É"), (" ",), single=True),
            "greedy": Generate(context, 32),
            "greedy, with stops": Generate(context, 32, stop=("\n\n", "。")),
            "sampled": Generate(context, 32, sampling=Sampling(0.7, 0.95, 1234, 2)),
            "sampled at 1": Generate(context, 32, sampling=Sampling(1.0, 1.0, 0, 0)),
            "allowed": Generate(context, 4, allowed=("A", " É")),
            "render": Render(context),
            "hidden": Hidden(context, 0.5),
        }
        requests |= {f"{kind}: {shape}": request for kind, request in kinds.items()}
    return {name: internals.request_key("modèle", x).hex() for name, x in requests.items()}


def stored_replies():
    with internals.open_cache() as cache:
        cache.put((name.encode(), reply) for name, reply in REPLIES.items())
        cache.flush()
    with database("replies") as replies:
        rows = replies.execute("SELECT key, kind, reply FROM replies").fetchall()
    return {key.decode(): [kind, reply] for key, kind, reply in rows}


def local_fingerprints():
    files = {
        "base/config.json": '{"model_type": "llama", "dtype": "bfloat16"}',
        "base/model.safetensors": "weights",
        "base/tokenizer.json": '{"é": 1}',
        "base/chat_template.jinja": "{{ messages }}",
        "base/trainer_state.json": "{}",
        "base/README.md": "No reply depends on this.",
        "older/config.json": "{}",
        "older/pytorch_model.bin": "weights",
        "adapter/adapter_config.json": '{"base_model_name_or_path": "base"}',
        "adapter/adapter_model.safetensors": "more weights",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode())
    return {
        **{
            name: internals.fingerprint(name, device="cpu") for name in ("base", "older", "adapter")
        },
        "half precision": internals.fingerprint("base", device="cpu", dtype="float16"),
        "plain engine": internals.fingerprint("base", device="cpu", engine="plain"),
        "window": internals.fingerprint("base", device="cpu", window=64),
        "second GPU": internals.fingerprint("base", device="cuda:1"),
    }


def served_fingerprints():
    url, body = f"{ADDRESS}/v1/", {"top_k": 40, "a": {"z": None, "é": [1.5, True]}}
    return {
        "openai": internals.fingerprint("openai:gpt-4o"),
        "anthropic": internals.fingerprint("anthropic:claude"),
        "url": internals.fingerprint("openai:org/modèle:7b", base_url=url),
        "anthropic's url": internals.fingerprint("anthropic:mock", base_url=url),
        "version": internals.fingerprint("openai:mock", base_url=url, model_version="été 2"),
        "extra body": internals.fingerprint("openai:mock", base_url=url, extra_body=body),
        "pace": internals.fingerprint("openai:mock", base_url=url, concurrency=2, retries=0),
    }


def data_hashes():
    choice = Item("1", TEXT, ("oui", "猫"), 1)
    opened = Item("2", "3 plus 2?", answers=("5", "cinq"), kind="number")
    full = Item(
        "3",
        TEXT,
        groups={"topic": "forêt", "level": "1"},
        answers=("é",),
        solution="Think.\nSo é.",
        fields={"z": "1", "a": "ü"},
    )
    subtasks = {
        "choice": [Subtask([choice])],
        "no key": [Subtask([Item("1", TEXT, ("oui", "non"))])],
        "open": [Subtask([opened])],
        "document": [Subtask([Item("1", TEXT, kind="document")])],
        "groups, fields and solution": [Subtask([full])],
        "pool of shots": [Subtask([choice], [opened, full])],
        "two subtasks": [Subtask((choice, full), (choice,)), Subtask([opened])],
    }
    return {name: internals.data_hash(Task("task", own)) for name, own in subtasks.items()}


def run_on_mock(server):
    """By every readout, so that every probe is needed."""
    task = Task("task", [Subtask([Item("1", "Question 1?", ("right", "wrong"), 0)])])
    readouts = "first-token,text,likelihood,constrained"
    for options in ({"prefill": "I choose"}, {"chat": False}):
        measurand.run(task, server.name, base_url=server.url, readout=readouts, **options)


def probe_outcomes():
    with Server("vllm", Hosted()) as server:
        run_on_mock(server)
    key = internals.fingerprint(server.name, base_url=server.url)
    with database("probes") as probes:
        rows = probes.execute("SELECT name, outcome FROM probes WHERE server = ?", [key])
        return {name: json.loads(outcome) for name, outcome in sorted(rows)}


KINDS = {
    "request keys": request_keys,
    "stored replies": stored_replies,
    "local fingerprints": local_fingerprints,
    "served fingerprints": served_fingerprints,
    "data hashes": data_hashes,
}
