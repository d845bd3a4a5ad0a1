"""Where a key goes, and where it never does."""

import pytest
from aiohttp import web
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.backends.served.address import APIS
from measurand.cli import app
from tests.fakes import levels, questions
from tests.servers import error

KEY = "sk-made-up-0123456789"


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
@pytest.mark.parametrize("by_variable", [False, True])
def test_nothing_of_the_vendors_account_reaches_another_url(kind, by_variable, serve, monkeypatch):
    server, vendor = serve(kind), kind.upper()
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{vendor}_{name}", KEY)
    monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nauthorization: {KEY}")
    if by_variable:
        monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
    measurand.run(questions(count=2), server.name, base_url=None if by_variable else server.url)
    assert server.headers and KEY not in str([dict(headers) for headers in server.headers])


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_the_vendors_key_goes_to_the_vendors_url(kind, serve, monkeypatch):
    server = serve(kind, key=KEY)
    url = server.url if kind == "openai" else server.url.removesuffix("/v1")
    monkeypatch.setattr(type(APIS[kind]), "vendor_url", url)
    with pytest.raises(UsageError, match=f"{kind.upper()}_API_KEY is not set"):
        measurand.run(questions(count=2), server.name)
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", f"{KEY}\n")
    assert not levels(measurand.run(questions(count=2), server.name), "incomplete")


@pytest.mark.parametrize("expected", [KEY, "another"])
def test_a_key_is_in_no_file_or_message_even_if_the_server_quotes_it(
    expected, serve, monkeypatch, tmp_path
):
    def quoting(body):
        if "Question 1" in str(body):
            return web.Response(text=f"not json, {KEY}")
        return error(500, f"Bad day for {KEY}.") if "Question 0" in str(body) else None

    server = serve(key=expected, fault=quoting)
    monkeypatch.setenv("MY_KEY", KEY)
    flags = "--base-url", server.url, "--api-key-env", "MY_KEY", "--retries", "1"
    done = CliRunner().invoke(app, ["run", questions(count=4), "-m", server.name, *flags])
    assert done.exit_code == (3 if expected == KEY else 2) and KEY not in done.output
    assert ("[key]" if expected == KEY else "Check the key in MY_KEY") in done.output
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "http://127.0.0.1:1/v1", "api_key_env": KEY},
        {"base_url": f"http://me:{KEY}@127.0.0.1:1/v1"},
    ],
)
def test_a_key_typed_into_a_flag_is_refused_and_not_repeated(options):
    with pytest.raises(UsageError, match="--api-key-env") as raised:
        measurand.run(questions(count=1), "openai:m", **options)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_later_requests_have_the_headers_that_the_official_client_built(kind, serve, ask):
    ask(server := serve(kind), 3, concurrency=1)
    built, *later = (
        {k: v for k, v in headers.items() if not k.lower().startswith(("x-st", "content-len"))}
        for headers in server.headers[-3:]
    )
    assert kind in built["User-Agent"].lower() and later == [built, built]


def test_a_redirect_is_not_followed(serve, ask):
    elsewhere = serve()
    target = {"Location": f"{elsewhere.url}/chat/completions"}
    with pytest.raises(UsageError, match="redirects"):
        ask(serve(fault=lambda body: web.Response(status=307, headers=target)))
    assert not elsewhere.log


def test_a_manifest_cannot_choose_the_key_of_a_rerun(serve, ask, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    first = ask(serve(key=KEY), api_key_env="MY_KEY")
    with pytest.raises(UsageError, match="No key was sent"):
        measurand.rerun(first.run)
    again = measurand.rerun(first.run, api_key_env="MY_KEY")
    assert {finding.level for finding in again.findings} == {"pass"}
