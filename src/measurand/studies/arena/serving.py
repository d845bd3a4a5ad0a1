"""Check where the voting page may listen, and start it."""

import shlex
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from measurand.core.errors import UsageError, require_extra
from measurand.core.phrases import counted
from measurand.core.settings import Settings
from measurand.files.sources import Source, is_folder, path_of, source_of, sources_of
from measurand.report.progress import announce
from measurand.runs import folder
from measurand.runs.outputs import read_outputs, text_id
from measurand.runs.preferences import contestants, open_votes, shown_texts
from measurand.runs.votes import SUFFIXES, Votes
from measurand.session.mark_sheet import draw_sheet
from measurand.voting.booth import Booth
from measurand.voting.choosing import pair_of
from measurand.voting.marking import MarkingBooth

SHORTEST_TOKEN = 12


def serve(
    settings: Settings,
    given: object,
    votes: object,
    drawn: object,
    mark: int | None,
    *,
    host: str,
    port: int,
    token: str | None,
) -> None:
    require_extra("arena", "filelock", "starlette", "uvicorn")
    import uvicorn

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
    if mark is not None and (
        mark < 1 or drawn is not None or len(sources) > 1 or not is_folder(sources[0])
    ):
        raise UsageError("--mark takes a number of responses from one run folder, and no --drawn.")
    with _alone(path):
        if mark:
            run = path_of(sources[0])
            sheet = draw_sheet(folder.read_scores(run).observations, mark, settings.seed)
            booth: Booth | MarkingBooth = MarkingBooth(sheet, Votes(path, create=True))
            then = shlex.join(["measurand", "debias", str(run), "--marks", str(path)])
        else:
            booth = _pairs_booth(sources, drawn, path, settings)
            then = f"measurand debias, with --votes {shlex.quote(str(path))}"

        def say_progress() -> None:
            if progress := booth.progress():
                done = "" if progress["left"] else f" Stop this with Ctrl-C, and run {then}"
                announce(f"{progress['left']:,} of {progress['of']:,} left.{done}")

        with _listener(host, port) as listener:
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
            announce(f"Vote at {url}{'?token=YOUR_TOKEN' if token else ''}\nVotes go to {path}.")
            if isinstance(booth, Booth) and (unanswered := booth.outputs.unanswered):
                announce(
                    f"Not offered: {counted(unanswered, 'response')} with no answer, such as a "
                    "thought that never ends."
                )
            say_progress()
            app = create_app(booth, token, say_progress)
            # An access log would hold the token.
            config = uvicorn.Config(app, log_level="warning", access_log=False)
            uvicorn.Server(config).run([listener])


@contextmanager
def _alone(votes: Path) -> Iterator[None]:
    """A server keeps its tally in memory, so two on one file would disagree."""
    from filelock import FileLock, Timeout

    votes.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(f"{votes.resolve()}.lock").acquire(blocking=False)
    except Timeout:
        raise UsageError(
            f"Another 'arena serve' is using {votes}. Stop it, or name another file for --votes."
        ) from None
    with held:
        yield


def _pairs_booth(
    sources: Sequence[Source], drawn: object, votes: Path, settings: Settings
) -> Booth:
    outputs = read_outputs(sources, sheet=settings.sheet, encoding=settings.encoding)
    if drawn is None:
        return Booth(outputs, Votes(votes, create=True))
    frame = open_votes(source_of(drawn))
    prompts, models, texts = (
        frame.text(frame.need("prompt_id")),
        contestants(frame),
        shown_texts(frame),
    )
    for side, names in zip("ab", models, strict=True):
        for prompt, model, judged in zip(prompts, names, texts[f"text_{side}"], strict=True):
            served = outputs.responses.get(prompt, {}).get(model)
            if judged and served and judged != text_id(served):
                raise UsageError(
                    f"The response of {model} to the prompt {prompt} has changed since it was "
                    "judged. Serve the runs that were judged, or judge these and draw again."
                )
    sample = dict.fromkeys(zip(prompts, map(pair_of, *models), strict=True))
    return Booth(outputs, Votes(votes, create=True), list(sample))


def _listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --port."
        ) from error
