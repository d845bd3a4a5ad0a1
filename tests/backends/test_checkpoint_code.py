"""A checkpoint's own code, which writes a marker file, runs only when the user asks for it."""

import io
import json
import shutil
import sys
from pathlib import Path

import huggingface_hub
import peft
import pytest
import transformers

import measurand
from measurand import UsageError
from measurand.backends.cluster.backend import ClusterBackend
from measurand.backends.cluster.replica import Replica
from measurand.backends.local.backend import LocalBackend
from measurand.backends.protocol import Generate, Score
from measurand.bridge.command import run_lm_eval
from measurand.core.settings import Settings
from tests import tiny
from tests.backends.test_local import ask
from tests.fakes import questions

CODE = """
from pathlib import Path

import transformers

Path({marker!r}).touch()


class OwnConfig(transformers.LlamaConfig):
    model_type = "own"


class OwnModel(transformers.LlamaForCausalLM):
    config_class = OwnConfig


class OwnTokenizer(transformers.PreTrainedTokenizerFast):
    pass


def generate(model, **options):
    raise AssertionError("The settings decide how tokens are chosen.")
"""
REQUESTS = (Score("Answer:", " A"), Generate("Answer:", 3))
ONE_LINE = r"^[^\n]* needs to run Python code of its own[^\n]*--trust-remote-code\.$"


def edit(file, **fields):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | fields))


def with_code(source, part, folder="coded", repository=""):
    shutil.copytree(source, folder)
    code = CODE.format(marker=str(Path("marker").resolve()))
    file = Path(folder, "custom_generate/generate.py" if part == "generate" else "own.py")
    file.parent.mkdir(exist_ok=True)
    file.write_text(code)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    if part == "model":
        classes = {auto: repository + name for auto, name in classes.items()}
        edit(f"{folder}/config.json", model_type="own", auto_map=classes)
    elif part == "optional model":
        edit(f"{folder}/config.json", auto_map=classes)
    elif part == "tokenizer":
        # An architecture with no tokenizer of its own in transformers.
        edit(f"{folder}/config.json", model_type="own", auto_map=classes)
        classes = {"AutoTokenizer": [None, "own.OwnTokenizer"]}
        edit(f"{folder}/tokenizer_config.json", tokenizer_class="OwnTokenizer", auto_map=classes)
    elif part == "processor":
        Path(folder, "processor_config.json").write_text('{"auto_map": {"AutoProcessor": "own.X"}}')
    return folder


def has_run():
    return Path("marker").exists()


@pytest.fixture(autouse=True)
def says_yes(monkeypatch, tmp_path):
    stdin = io.StringIO("y\n" * 9)
    monkeypatch.setattr("sys.stdin", stdin)
    modules = str(tmp_path / "modules")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", modules)
    monkeypatch.syspath_prepend(modules)
    yield
    assert stdin.tell() == 0


@pytest.mark.parametrize("part", ["model", "tokenizer"])
def test_code_that_is_needed_runs_only_with_the_flag(tiny_llama, part):
    folder = with_code(tiny_llama, part)
    with pytest.raises(UsageError, match=ONE_LINE):
        measurand.run(questions(), folder)
    assert not has_run()
    assert ask(folder, *REQUESTS, trust_remote_code=True) == ask(tiny_llama, *REQUESTS)
    assert has_run()


@pytest.mark.parametrize("part", ["optional model", "processor", "generate"])
def test_code_that_is_not_needed_is_passed_over(tiny_llama, part, caplog):
    folder, expected = with_code(tiny_llama, part), ask(tiny_llama, *REQUESTS, tree=False)
    assert ask(folder, *REQUESTS, tree=False) == expected
    assert not has_run()
    assert ("only --trust-remote-code runs" in caplog.text) == (part == "optional model")
    assert ask(folder, *REQUESTS, tree=False, trust_remote_code=True) == expected


def test_a_dry_run_needs_the_flag_too(tiny_llama):
    folder = with_code(tiny_llama, "tokenizer")
    with pytest.raises(UsageError, match=ONE_LINE):
        measurand.run(questions(), folder, dry_run=True)
    assert not has_run()
    plan = measurand.run(questions(), folder, dry_run=True, trust_remote_code=True)
    assert plan.details["prompts"][0]["text"].endswith("[assistant]\n") and has_run()


def test_an_adapter_brings_in_no_code(tiny_llama):
    config = peft.LoraConfig(target_modules=["q_proj"])
    peft.get_peft_model(tiny.build("llama"), config).save_pretrained("adapter")
    edit("adapter/adapter_config.json", base_model_name_or_path=with_code(tiny_llama, "model"))
    with pytest.raises(UsageError, match=ONE_LINE):
        ask("adapter", *REQUESTS)
    assert not has_run()
    ask("adapter", *REQUESTS, trust_remote_code=True)
    assert has_run()
    imports = {"megatron_config": {"layers": 2}, "megatron_core": "coded.own"}
    edit("adapter/adapter_config.json", base_model_name_or_path=str(tiny_llama), **imports)
    with pytest.raises(UsageError, match=ONE_LINE):
        ask("adapter", *REQUESTS)


@pytest.mark.parametrize("home", ["coded", "elsewhere"])
def test_trusted_code_is_in_the_fingerprint(tiny_llama, home):
    def fingerprints():
        return [LocalBackend("coded", trust_remote_code=x).fingerprint for x in (False, True)]

    with_code(tiny_llama, "model", repository="" if home == "coded" else "elsewhere--")
    with_code(tiny_llama, "model", "elsewhere")
    before = fingerprints()
    Path(home, "own.py").write_text("# Changed.")
    after = fingerprints()
    assert before[0] == after[0] and len({before[0], before[1], after[1]}) == 3


def test_the_flag_changes_no_fingerprint_where_there_is_no_code(tiny_llama):
    trusted = LocalBackend(tiny_llama, trust_remote_code=True)
    assert trusted.fingerprint == LocalBackend(tiny_llama).fingerprint


def test_code_is_downloaded_only_with_the_flag(tiny_llama, monkeypatch):
    hub = Path(with_code(tiny_llama, "model"))

    def snapshot_download(name, *, allow_patterns, ignore_patterns, **_):
        Path("abc123").mkdir(exist_ok=True)
        for file in huggingface_hub.utils.filter_repo_objects(
            [file.name for file in hub.iterdir()],
            allow_patterns=allow_patterns,
            ignore_patterns=ignore_patterns,
        ):
            shutil.copy(hub / file, "abc123")
        return "abc123"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    LocalBackend("org/model")
    assert not Path("abc123/own.py").exists()
    assert "own.py" in LocalBackend("org/model", trust_remote_code=True).describe()["files"]


def test_a_manifest_cannot_consent(tiny_llama):
    Path("items.csv").write_text("question,A,B,answer\nWhich?,this,that,A\n")
    folder = with_code(tiny_llama, "model")
    measurand.run("items.csv", folder, readout="first-token", trust_remote_code=True, out="first")
    with pytest.raises(UsageError, match=ONE_LINE):
        measurand.rerun("first", out="second")
    assert len(measurand.rerun("first", trust_remote_code=True, out="third").observations()) == 1


def test_the_flag_is_refused_for_a_model_that_has_no_checkpoint():
    with pytest.raises(UsageError, match="--trust-remote-code is for local models"):
        measurand.run(questions(), lambda messages: "A", trust_remote_code=True)


def test_a_worker_trusts_what_the_command_does(tiny_llama):
    def open_replica(**settings):
        driver = ClusterBackend("coded", Settings(ray="local", device="cpu", **settings))
        Replica().open("coded", driver._options, driver.fingerprint, measurand.__version__)

    with_code(tiny_llama, "model")
    with pytest.raises(UsageError, match=ONE_LINE):
        open_replica()
    assert not has_run()
    open_replica(trust_remote_code=True)
    assert has_run()


@pytest.mark.parametrize("trust", [{}, {"trust_remote_code": None}])
def test_the_bridge_does_not_ask(tiny_llama, trust):
    from measurand.bridge import TreeLM

    with pytest.raises(UsageError, match="pass trust_remote_code=True"):
        TreeLM(with_code(tiny_llama, "model"), device="cpu", **trust)
    assert not has_run()


def test_an_lm_eval_task_cannot_consent(tiny_llama, monkeypatch):
    from lm_eval.api import registry

    def evaluate():
        trusted = "--trust_remote_code" in sys.argv
        registry.get_model("hf")(folder, device="cpu", trust_remote_code=trusted)
        # As RULER's tasks do with the tokenizer.
        transformers.AutoConfig.from_pretrained(folder, trust_remote_code=True)

    folder = with_code(tiny_llama, "optional model")
    monkeypatch.setattr("lm_eval.__main__.cli_evaluate", evaluate)
    with pytest.raises(UsageError, match=ONE_LINE):
        run_lm_eval([])
    assert not has_run()
    run_lm_eval(["--trust-remote-code"])
    assert has_run()
