from contextlib import ExitStack

import pytest

import measurand
from measurand.backends.served import line
from tests.fakes import questions
from tests.servers import Server


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(line, "FIRST_WAIT", 0.002)
    monkeypatch.setattr(line, "GATHER_SECONDS", 0.005)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(*arguments, **options))


@pytest.fixture
def ask():
    """Run `count` questions on a mock."""

    def ask(server, count=8, study=measurand.run, **options):
        return study(questions(count=count), server.name, base_url=server.url, **options)

    return ask
