import pytest

from measurand.stats import scales
from measurand.studies.gate import view as gates


@pytest.fixture(autouse=True)
def quick(monkeypatch, request):
    """Intervals and charts take most of a fake's screen, and have tests of their own."""
    monkeypatch.setattr(scales, "RESAMPLES", 20)
    if "charts" not in request.node.name:
        monkeypatch.setattr(gates, "_charts", lambda stage, table: [])
