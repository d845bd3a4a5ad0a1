"""Headers, query strings and --extra-body: what is sent, what is cached, and what is never kept."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest
from aiohttp import web
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.backends.protocol import Generate
from measurand.backends.served.extra_body import with_extra_body
from measurand.backends.served.redaction import Redactor
from measurand.cli import app
from measurand.core.settings import Settings
from measurand.session.models import check_flags, open_backend
from tests.fakes import levels, questions
from tests.servers import Server, error, is_question

# Each holds PLANTED, which is what every file and message is searched for.
PLANTED = "pLaNtEd"
TYPED, FROM_VARIABLE, IN_QUERY = (f"{PLANTED}-{x}/0123456789+=" for x in ("typed", "env", "query"))
QUERY = f"api-version=2025-04-01&sig={quote(IN_QUERY)}"
HEADERS = {"x-route": TYPED, "Authorization": "Bearer ${GATEWAY_TOKEN}"}
HEADER_FLAGS = [x for name, value in HEADERS.items() for x in ("--http-header", f"{name}: {value}")]
UNUSED_URL = "http://127.0.0.1:1/v1"


@dataclass
class Gateway(Server):
    """Also takes Azure's path, under /v1 as all mocks are, and keeps each request's target."""

    targets: list = field(default_factory=list)

    async def handle(self, request):
        self.targets.append(request.raw_path)
        self.echo = f"{request.raw_path} {dict(request.query)} {dict(request.headers)}"
        self.token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return await super().handle(request)

    async def respond(self, path, body):
        return await super().respond(path.removeprefix("openai/deployments/mine/"), body)


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", f"{FROM_VARIABLE}\n")
    with Gateway() as server:
        yield server


def cli(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


def assert_nothing_kept(*printed):
    assert PLANTED not in "".join(printed)
    for file in filter(Path.is_file, Path().rglob("*")):
        assert PLANTED.encode() not in file.read_bytes(), file
        if file.suffix == ".parquet":
            assert PLANTED not in str(pl.read_parquet(file).to_dicts()), file


def fingerprint(query="", **settings):
    return open_backend("openai:m", Settings(base_url=UNUSED_URL + query, **settings)).fingerprint


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_every_request_has_the_headers_and_the_query_as_given(kind, gateway):
    gateway.kind = kind
    url = f"{gateway.url}/?{QUERY}&a=1&a=2"
    headers = HEADERS | {"traceparent": "00-1"}
    measurand.run(questions(count=3), gateway.name, base_url=url, http_header=headers)
    path = "messages" if kind == "anthropic" else "chat/completions"
    assert set(gateway.targets) == {f"/v1/{path}?{QUERY}&a=1&a=2"}
    for sent in gateway.headers:
        assert sent.getall("Authorization") == [f"Bearer {FROM_VARIABLE}"]
        assert (sent["X-Route"], sent["traceparent"]) == (TYPED, "00-1") and "X-Api-Key" not in sent


def test_azure_gets_its_path_its_version_and_its_key_alone(gateway):
    url = f"{gateway.url}/openai/deployments/mine?api-version=2024-10-21"
    flags = "--base-url", url, "--http-header", "api-key=${GATEWAY_TOKEN}", "--out", "run"
    assert cli("run", questions(count=2), "-m", "openai:mine", *flags).exit_code == 0
    path = "/v1/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    assert set(gateway.targets) == {path}
    assert all(x["api-key"] == FROM_VARIABLE and "Authorization" not in x for x in gateway.headers)
    manifest = json.loads(Path("run/manifest.json").read_text())
    assert manifest["model"]["base_url"] == url
    assert manifest["call"]["settings"]["http_header"] == {"api-key": "***"}


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_no_secret_is_kept_or_shown_though_the_server_quotes_them_all(kind, gateway, caplog):
    def quoting(body):
        if "Question 0" in str(body):
            return error(500, f"Bad token {gateway.token} in {gateway.echo}")
        if "Question 1" in str(body):
            return web.Response(text=f"not json: {gateway.echo}".replace("/", r"\/"))
        if "Question 2" in str(body):
            return web.json_response(
                {"error": {"message": "no", "metadata": gateway.echo}}, status=400
            )
        # A refused probe's message is stored with the probes.
        return error(404, gateway.echo) if "prompt" in body else None

    def signed(body, reply):
        reply["model"] = gateway.echo

    gateway.kind, gateway.fault, gateway.edit = kind, quoting, signed
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "aiohttp.access")
    caplog.handler.setLevel(logging.DEBUG)
    flags = (
        "-m",
        gateway.name,
        "--base-url",
        f"{gateway.url}?{QUERY}",
        *HEADER_FLAGS,
        "--retries",
        1,
    )
    file = questions(count=5)
    done = [
        cli("run", file, *flags, "--out", "run"),
        cli("run", file, *flags, "--dry-run", "--json"),
        cli("run", file, *flags, "--no-chat"),
        cli("audit", file, *flags, "--factors", "order", "--json"),
        cli("rerun", "run", *flags[2:], "--json"),
        cli("score", "run", "--extractor", *flags[1:], "--out", "scored"),
    ]
    assert [x.exit_code for x in done] == [3, 0, 2, 3, 3, 0]
    assert "Bad token ***" in done[0].output and "sig=***" in caplog.text
    assert_nothing_kept(caplog.text, *(x.output for x in done))


def test_a_secret_is_masked_however_it_is_escaped():
    redactor = Redactor(None, ["Bearer a/b+c=d<e", "long%2Fer%20one"])
    echoes = r"a%2fb%2Bc=d<e a\/b+c\u003dd&lt;e long/er+one long%2Fer%20one"
    assert redactor.message(echoes) == "*** *** *** ***"


def test_headers_are_not_shared_between_two_vendors():
    settings = Settings(http_header=HEADERS, extractor="openai:a")
    check_flags(None, settings, ["openai:b"])
    with pytest.raises(UsageError, match="two vendors"):
        check_flags(None, settings, ["anthropic:b"])


def test_a_study_of_another_kind_keeps_no_secret(gateway):
    Path("rows.csv").write_text("age,left\n" + "".join(f"{n},{n % 2}\n" for n in range(6)))
    flags = "-m", gateway.name, "--base-url", f"{gateway.url}?{QUERY}", *HEADER_FLAGS
    done = cli("risk", "rows.csv", "--question", "Will they?", "--label", "left", *flags, "--json")
    assert list(Path().rglob("manifest.json")) and gateway.log
    assert_nothing_kept(done.output)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"http_header": [f"x-a: {PLANTED}\r\nx-b: 1"]}, "x-a holds a line break"),
        ({"http_header": {"x-a": f"{PLANTED}\n"}}, "x-a holds a line break"),
        ({"http_header": {"x-a": "${BROKEN}"}}, "x-a names holds a line break"),
        ({"http_header": {"x-a": f"${{{PLANTED}}}"}}, "x-a names is not set"),
        ({"http_header": {f"x\n{PLANTED}": "1"}}, "NAME: VALUE"),
        ({"http_header": PLANTED}, "NAME: VALUE"),
        ({"http_header": f"{PLANTED}=="}, "NAME: VALUE"),
        ({"http_header": {"x-a": [PLANTED]}}, "must be text"),
        ({"http_header": [f"X-A={PLANTED}", "x-a: 2"]}, "given twice"),
        ({"http_header": "Content-Length: 1"}, "sets content-length itself"),
        ({"http_header": "x-a: ***"}, "value of x-a again"),
        ({"base_url": [f"{UNUSED_URL}?key={PLANTED}"]}, "--base-url: Input should be"),
        ({"base_url": f"localhost/v1?key={PLANTED}"}, "must be a URL"),
        ({"base_url": f"{UNUSED_URL}?key=é{PLANTED}"}, "percent-encoded"),
        ({"base_url": f"{UNUSED_URL}?key=a#{PLANTED}"}, "no password or #"),
    ],
)
def test_bad_input_is_refused_and_not_repeated(options, message, gateway, monkeypatch):
    monkeypatch.setenv("BROKEN", f"{PLANTED}\nx-b: 1")
    with pytest.raises(UsageError, match=message) as raised:
        measurand.run(questions(count=1), "openai:m", **{"base_url": gateway.url} | options)
    assert not gateway.log
    assert_nothing_kept(str(raised.value))


def test_settings_show_no_secret():
    assert Settings().model_dump(exclude_defaults=True) == {}
    settings = Settings(base_url=f"{UNUSED_URL}?{QUERY}&{PLANTED}==", http_header=HEADERS)
    assert PLANTED not in f"{settings} {settings!r} {settings.model_dump_json()}"
    assert settings.model_dump()["base_url"] == f"{UNUSED_URL}?api-version=2025-04-01&sig=***&***"


def test_a_short_value_is_masked_in_an_error_and_leaves_answers_alone(gateway, ask):
    gateway.fault = lambda body: error(400, "A is Absent") if "Question 3" in str(body) else None
    result = ask(gateway, 4, http_header="x-pool: A", readout="text")
    assert result.observations()["response"][0].strip() == "A"
    assert "*** is Absent" in str(result.findings)


def test_no_secret_follows_a_redirect(gateway, serve):
    elsewhere = serve()
    target = {"Location": f"{elsewhere.url}/chat/completions?{QUERY}"}
    gateway.fault = lambda body: web.Response(status=307, headers=target)
    url = f"{gateway.url}?{QUERY}"
    done = cli("run", questions(count=1), "-m", gateway.name, "--base-url", url, *HEADER_FLAGS)
    assert "redirects" in done.output and not elsewhere.log
    assert_nothing_kept(done.output)


def test_an_extractor_gets_the_secrets_only_at_the_models_url(gateway, serve, monkeypatch):
    def mumbling(body, reply):
        if is_question(body):
            reply["choices"][0]["message"]["content"] = "Hard to say."

    gateway.edit, other = mumbling, serve("anthropic")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", other.url)
    options = {"base_url": f"{gateway.url}?{QUERY}", "http_header": HEADERS, "readout": "text"}
    for extractor in ("openai:reader", "anthropic:reader"):
        measurand.run(questions(count=2), gateway.name, extractor=extractor, **options)
    assert "reader" in {body["model"] for body in gateway.log}
    assert all(x["x-route"] == TYPED for x in gateway.headers)
    assert all(target.endswith(QUERY) for target in gateway.targets)
    assert other.log
    assert_nothing_kept(str([dict(headers) for headers in other.headers]))


def test_the_cache_follows_what_may_choose_the_model_and_not_a_credential(monkeypatch):
    monkeypatch.setenv("POOL", "a")
    credentials = ("api-key", "Authorization", "x-portkey-api-key", "CF-Access-Client-Secret")
    for name in credentials:
        assert fingerprint("?key=1&sig=2", http_header={name: "${UNSET}"}) == fingerprint()
    assert fingerprint(http_header="x-pool: ${POOL}") == fingerprint(http_header="X-Pool=a")
    assert fingerprint("?a=1&api-version=1") == fingerprint("/?api-version=1&a=1")
    distinct = [
        *(fingerprint(x) for x in ("", "?api-version=1", "?api-version=2", "?pool=a", "?pool=b")),
        *(fingerprint(http_header={x: y}) for x in ("pool", "x-portkey-virtual-key") for y in "ab"),
    ]
    assert len(set(distinct)) == len(distinct)


def test_rerun_names_what_must_be_given_again(gateway, serve):
    url = f"{gateway.url}?{QUERY}"
    first = measurand.run(questions(count=2), gateway.name, base_url=url, http_header=HEADERS)
    sent = len(gateway.log)
    with pytest.raises(UsageError, match=r"'x-route: \.\.\.'.*'authorization: .*01&sig=\*\*\*'"):
        measurand.rerun(first.run)
    with pytest.raises(UsageError, match=r"Give --http-header 'authorization: \.\.\.'\.$"):
        measurand.rerun(first.run, base_url=url, http_header={"X-Route": TYPED})
    assert len(gateway.log) == sent
    same = measurand.rerun(first.run, base_url=url, http_header=HEADERS)
    assert {finding.level for finding in same.findings} == {"pass"}
    moved = measurand.rerun(first.run, base_url=url, http_header=HEADERS | {"x-route": "other"})
    assert [x["what"] for x in moved.details["environment"]] == ["routing headers and query"]
    assert not levels(measurand.rerun(first.run, base_url=serve().url), "incomplete")


def test_a_gate_stores_masks_and_freezes_the_routing(gateway):
    reach = "--base-url", f"{gateway.url}?{QUERY}"
    done = [cli("gate", "init", "g.yaml", "-m", gateway.name, *reach, "--json")]
    assert "sig=***" in Path("g.yaml").read_text()
    done += [
        cli("gate", "freeze", "g.yaml"),
        cli("gate", "freeze", "g.yaml", *reach, *HEADER_FLAGS, "--json"),
        cli("gate", "run", "g.yaml", *reach, "--http-header", "x-route: other"),
        cli("gate", "run", "g.yaml", *reach, *HEADER_FLAGS, "--max-requests", 10),
    ]
    assert [x.exit_code for x in done] == [0, 2, 0, 2, 3]
    assert "without the value of sig" in done[1].output and "routing" in done[3].output
    assert gateway.targets and all(target.endswith(QUERY) for target in gateway.targets)
    assert_nothing_kept(*(x.output for x in done))
    Path("g.yaml").write_text(Path("g.yaml").read_text().replace("***", PLANTED))
    refused = cli("gate", "freeze", "g.yaml")
    assert refused.exit_code == 2 and "sig=*** here" in refused.output


def test_extra_body_merges_at_any_depth():
    ours = {"seed": 0, "stop": ["a"], "output_config": {"format": {"type": "x", "schema": {}}}}
    extra = {
        "seed": None,
        "stop": ["b"],
        "output_config": {"effort": "low", "format": {"type": None}},
        "thinking": {"display": None, "type": "adaptive"},
        "provider": {"order": None},
    }
    assert with_extra_body(ours, extra) == {
        "stop": ["b"],
        "output_config": {"format": {"schema": {}}, "effort": "low"},
        "thinking": {"type": "adaptive"},
        "provider": {"order": None},
    }
    assert ours["output_config"]["format"]["type"] == "x"


def test_an_effort_leaves_the_schema_in_place(serve, ask):
    server = serve("anthropic")
    result = ask(server, 4, readout="constrained", extra_body={"output_config": {"effort": "low"}})
    assert result.observations()["status"].to_list() == ["answered"] * 4
    assert all(x["output_config"].keys() == {"effort", "format"} for x in server.questions)


def test_only_a_request_that_merging_changes_has_a_new_cache_key():
    def keys(extra_body):
        backend = open_backend("anthropic:m", Settings(base_url=UNUSED_URL, extra_body=extra_body))
        requests = Generate("", 1), Generate("", 1, allowed=("A",))
        return [backend.fingerprint_for(request)[:12] for request in requests]

    # From the fingerprints of 78af239.
    text, constrained = keys({"output_config": {"effort": "low"}})
    assert text == "bd40ba5d4f54" != constrained
    assert keys({"thinking": {"type": "adaptive"}}) == ["abecabf971aa"] * 2
    assert "b3d941611ac3" not in keys({"thinking": {"type": "adaptive", "display": None}})
