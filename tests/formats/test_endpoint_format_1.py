"""An endpoint file of format 1. It must go on sending the same, under the same cache key."""

from pathlib import Path

from measurand.backends.protocol import Generate
from measurand.core.records import Message
from measurand.core.settings import Settings
from measurand.session.models import open_backend


def test_an_endpoint_file_means_the_same(monkeypatch):
    monkeypatch.setenv("SHOP_PORT", "1")
    monkeypatch.setenv("SHOP_TOKEN", "t")
    backend = open_backend(Path(__file__).parent / "1/endpoint.yaml", Settings(), may_import=True)
    turns = Message("user", "Hi"), Message("assistant", "Hello"), Message("user", "Bye")
    assert backend.service.turn(Generate(turns, 9), turns, "a/b") == (
        "PUT",
        "http://127.0.0.1:1/threads/a%2Fb?api-version=3",
        {"authorization": "Bearer t"},
        {
            "text": "Bye",
            "before": [{"human": "Hi"}, {"bot": "Hello"}],
            "options": {"temperature": 0, "limit": 9, "stream": True},
        },
    )
    assert backend.fingerprint[:16] == "25ad3ace3818ddf7"
