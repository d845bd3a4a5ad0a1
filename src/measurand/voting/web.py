"""The booth over HTTP, for pages of its own origin alone."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from ipaddress import ip_address
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from measurand.core.hashes import digest
from measurand.voting.booth import Booth
from measurand.voting.marking import MarkingBooth

VOTER, ACCESS = "measurand_voter", "measurand_access"
MOST_BYTES = 1000
YEAR = 365 * 24 * 3600
FILES = {
    "/": files(__package__) / "static/index.html",
    "/vote.js": files(__package__) / "static/vote.js",
    "/vote.css": files(__package__) / "static/vote.css",
    "/formatted.css": files("measurand.report") / "templates/formatted.css",
}
KINDS = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Vote(BaseModel):
    ballot: str
    winner: str = ""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def create_app(
    booth: Booth | MarkingBooth, token: str | None, on_vote: Callable[[], None] = lambda: None
) -> Starlette:
    # Two tabs that open at once each get a cookie, and the browser keeps one.
    first_ballots: dict[str, str] = {}

    async def guard(request: Request, inner: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _turned_away(request, token) or await inner(request)
        response.headers.update(HEADERS)
        return response

    def page(request: Request) -> Response:
        file = FILES[request.url.path]
        return Response(file.read_bytes(), media_type=KINDS[file.name.rpartition(".")[2]])

    def offered(ballot: object) -> Response:
        is_marking = isinstance(booth, MarkingBooth)
        return JSONResponse({"ballot": ballot, "progress": booth.progress(), "marking": is_marking})

    def ballot(request: Request) -> Response:
        secret = request.cookies.get(VOTER) or secrets.token_urlsafe(16)
        response = offered(new := booth.ballot(_voter(secret)))
        if new and VOTER not in request.cookies and isinstance(booth, Booth):
            first_ballots[new["id"]] = _voter(secret)
        response.set_cookie(VOTER, secret, max_age=YEAR, httponly=True, samesite="strict")
        return response

    async def vote(request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MOST_BYTES:
            return _refusal(413, "A vote is a short JSON object.")
        is_undoing, cast = request.url.path == "/undo", None
        with suppress(ValidationError):
            cast = Vote.model_validate_json(await request.body())
        if cast is None or not (is_undoing or cast.winner in booth.choices):
            return _refusal(400, f"A vote names its ballot, and one of {', '.join(booth.choices)}.")
        if VOTER not in request.cookies:
            return _refusal(409, "This ballot is not yours. Voting needs cookies.")
        voter = first_ballots.get(cast.ballot) or _voter(request.cookies[VOTER])
        if is_undoing:
            reopened = await run_in_threadpool(booth.undo, cast.ballot, voter)
            return offered(reopened) if reopened else _refusal(409, "That vote is not yours.")
        names = await run_in_threadpool(booth.vote, cast.ballot, voter, cast.winner)
        if names is None:
            return _refusal(409, "This already has another vote. If that is yours, undo it first.")
        on_vote()
        return JSONResponse({**names, "progress": booth.progress()})

    routes = [
        *(Route(path, page) for path in FILES),
        Route("/ballot", ballot, methods=["POST"]),
        Route("/vote", vote, methods=["POST"]),
        Route("/undo", vote, methods=["POST"]),
        Route("/leaderboard", lambda _: JSONResponse(booth.leaderboard())),
    ]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)])


def _voter(secret: str) -> str:
    """What is stored and exported cannot be used to vote as that person."""
    return "v" + digest(secret)[:11]


def _refusal(status: int, reason: str) -> Response:
    return PlainTextResponse(reason, status)


def _turned_away(request: Request, token: str | None) -> Response | None:
    if token is None and not is_loopback(request.url.hostname or ""):
        # Another site can point its own name at this machine.
        return _refusal(403, "Open this page as localhost, or serve it with a token.")
    if request.method == "POST":
        origin = request.headers.get("origin")
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
        # A form on another site cannot send JSON.
        if foreign or not request.headers.get("content-type", "").startswith("application/json"):
            return _refusal(403, "Only this page may vote.")
    if token is None:
        return None
    # Cookies ignore the port, so another arena on this host would overwrite the plain name.
    names, expected = (ACCESS, f"{ACCESS}_{request.url.port}"), digest(token)
    if any(
        secrets.compare_digest(request.cookies.get(x, "").encode(), expected.encode())
        for x in names
    ):
        return None
    # A token that was pasted into the link may hold a + or an &.
    given = request.query_params.get("token"), unquote(request.url.query.partition("token=")[2])
    if not any(secrets.compare_digest(digest(own), expected) for own in given):
        return _refusal(401, "Open the link with the access token in it.")
    # Out of the address bar. Lax, since the link may be followed from another site.
    response = RedirectResponse("/", 303)
    for name in names:
        response.set_cookie(name, expected, max_age=YEAR, httponly=True, samesite="lax")
    return response
