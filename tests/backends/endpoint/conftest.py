import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

from measurand.backends.endpoint import backend
from measurand.backends.served import line


@dataclass
class Received:
    path: str
    headers: Any
    body: Any


@dataclass
class Service:
    """`answer` gives a body, or (status, headers, body). A list of texts is sent in chunks."""

    url: str = ""
    answer: Any = None
    received: list[Received] = field(default_factory=list)

    def file(self, path="bot.json", **keys):
        usual = {"url": self.url, "body": {"q": "{{message}}"}, "reply": {"text": "a"}}
        Path(path).write_text(json.dumps(usual | keys, indent="\t" if ".json" in path else None))
        return path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.service.received.append(request := Received(self.path, self.headers, body))
        answer = self.server.service.answer(request)
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        self.send_response(status)
        for name, value in {**headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        chunks = body if isinstance(body, list) else [body]
        for chunk in chunks:
            if chunk is ConnectionError:
                self.close_connection = True
                return
            data = (chunk if isinstance(chunk, str) else json.dumps(chunk)).encode()
            if data:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """A client that has read enough hangs up."""


@pytest.fixture
def service(monkeypatch):
    for module in (line, backend):
        monkeypatch.setattr(module, "FIRST_WAIT", 0.001)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    # The pages are tested elsewhere, and take most of a small run's time.
    monkeypatch.setattr("measurand.session.study.Study.as_html", lambda *_: "")
    with Server(("127.0.0.1", 0), Handler) as server:
        server.service = Service(f"http://127.0.0.1:{server.server_port}/chat")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.service
        server.shutdown()
