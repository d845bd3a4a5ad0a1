"""Check where the voting page may listen, and start it."""

import socket

from measurand.core.errors import UsageError, require_extra
from measurand.core.settings import Settings
from measurand.files.sources import path_of, source_of, sources_of
from measurand.report.progress import announce
from measurand.runs.outputs import read_outputs
from measurand.runs.preferences import contestants, open_votes
from measurand.runs.votes import SUFFIXES, Votes
from measurand.voting.choosing import pair_of

SHORTEST_TOKEN = 12


def serve(
    settings: Settings,
    given: object,
    votes: object,
    drawn: object,
    *,
    host: str,
    port: int,
    token: str | None,
) -> None:
    require_extra("arena", "starlette", "uvicorn")
    import uvicorn

    from measurand.voting.booth import Booth
    from measurand.voting.web import create_app, is_loopback

    if token is None and not is_loopback(host):
        raise UsageError(
            f"Others can reach {host or 'every address'}, so it needs an access token. Put one in "
            "MEASURAND_ARENA_TOKEN, or pass --token."
        )
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise UsageError(f"The access token needs {SHORTEST_TOKEN} characters or more.")
    if (path := path_of(votes)).suffix.lower() not in SUFFIXES:
        raise UsageError(f"--votes is a database, so its name must end in .sqlite: {path}.")
    sources = sources_of(given, "run or file")
    outputs = read_outputs(sources, sheet=settings.sheet, encoding=settings.encoding)
    sample = None
    if drawn is not None:
        frame = open_votes(source_of(drawn))
        pairs = map(pair_of, *contestants(frame))
        sample = list(dict.fromkeys(zip(frame.text(frame.need("prompt_id")), pairs, strict=True)))
    app = create_app(Booth(outputs, Votes(path, create=True), sample), token)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --port."
        ) from error
    with listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        announce(f"Vote at {url}{'?token=YOUR_TOKEN' if token else ''}\nVotes go to {path}.")
        # An access log would hold the token.
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
