import pytest

from tests.released import internals


@pytest.fixture
def asked(monkeypatch):
    """Names such as fake:strong are models. Holds the requests that they get."""
    return internals.register_fakes(monkeypatch)


@pytest.fixture
def no_charts(monkeypatch):
    internals.skip_charts(monkeypatch)
