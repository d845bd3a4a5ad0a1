"""The booth over HTTP, for pages of its own origin alone."""

import secrets
from collections.abc import Awaitable, Callable
from importlib.resources import files
from ipaddress import ip_address
from typing import Literal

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

VOTER, ACCESS = "measurand_voter", "measurand_access"
MOST_BYTES = 1000
YEAR = 365 * 24 * 3600
FILES = {"/": "index.html", "/vote.js": "vote.js", "/vote.css": "vote.css"}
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
    winner: Literal["model_a", "model_b", "tie", "both_bad"]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def create_app(booth: Booth, token: str | None) -> Starlette:
    async def guard(request: Request, inner: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _turned_away(request, token) or await inner(request)
        response.headers.update(HEADERS)
        return response

    def page(request: Request) -> Response:
        name = FILES[request.url.path]
        text = (files(__package__) / "static" / name).read_text(encoding="utf-8")
        return Response(text, media_type=KINDS[name.rpartition(".")[2]])

    def ballot(request: Request) -> Response:
        secret = request.cookies.get(VOTER) or secrets.token_urlsafe(16)
        response = JSONResponse({"ballot": booth.ballot(_voter(secret))})
        response.set_cookie(VOTER, secret, max_age=YEAR, httponly=True, samesite="strict")
        return response

    async def vote(request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MOST_BYTES:
            return _refusal(413, "A vote is a short JSON object.")
        try:
            cast = Vote.model_validate_json(await request.body())
        except ValidationError:
            return _refusal(400, "A vote names its ballot, and model_a, model_b, tie or both_bad.")
        voter = _voter(request.cookies.get(VOTER, ""))
        names = await run_in_threadpool(booth.vote, cast.ballot, voter, cast.winner)
        return JSONResponse(names) if names else _refusal(409, "This ballot is used, or not yours.")

    routes = [
        *(Route(path, page) for path in FILES),
        Route("/ballot", ballot, methods=["POST"]),
        Route("/vote", vote, methods=["POST"]),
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
    held = request.cookies.get(ACCESS, "").encode()
    if token is None or secrets.compare_digest(held, digest(token).encode()):
        return None
    if not secrets.compare_digest(digest(request.query_params.get("token")), digest(token)):
        return _refusal(401, "Open the link with the access token in it.")
    # Out of the address bar. Lax, since the link may be followed from another site.
    response = RedirectResponse("/", 303)
    response.set_cookie(ACCESS, digest(token), max_age=YEAR, httponly=True, samesite="lax")
    return response
