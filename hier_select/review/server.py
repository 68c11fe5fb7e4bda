"""The review server's routes and guards. It serves one page and JSON, and never a file."""

import secrets
import socket
from collections.abc import Callable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from .. import web as http
from . import exports
from .api import Api, Json

# The page's address contains the token, so no other page may frame it or learn that address.
_PAGE_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Frame-Options": "DENY",
}


def _is_own_host(host: str) -> bool:
    """Return whether it is an address or this machine's name. A stranger could own any other."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", socket.gethostname().lower()) or bool(ip_address(name))
    except ValueError:
        return False


class _OwnHost:
    """Middleware that refuses a request for another host."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _is_own_host(Headers(scope=scope).get("host", "")):
            return await self.app(scope, receive, send)
        refusal = http.json_response({"error": "The Host is not this server's."}, 403)
        await refusal(scope, receive, send)


def _respond(action: Callable[[Json], Json | bytes], body: bytes) -> Response:
    try:
        result = action(http.json_object(body))
    except OSError as error:  # Such as a full disk. The page keeps its decision and tries again.
        return http.json_response({"error": str(error)}, 507)
    if isinstance(result, bytes):
        return Response(result, media_type="application/octet-stream")
    return http.json_response(result)


def review_app(api: Api, token: str, listener: socket.socket) -> Starlette:
    async def page(request: Request) -> Response:
        given = request.query_params.get("token", "")
        if not secrets.compare_digest(given.encode(), token.encode()):
            return PlainTextResponse("Open the address that hier-select review printed.", 401)
        return HTMLResponse(await run_in_threadpool(api.page), headers=_PAGE_HEADERS)

    def route(name: str, action: Callable[[Json], Json | bytes]) -> Route:
        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(_respond, action, await request.body())

        guard = [Middleware(http.RequireToken, token)]
        return Route(f"/api/{name}", endpoint, methods=["POST"], middleware=guard)

    actions = (api.rows, api.card, api.candidates, api.phrases, api.state)
    changes = (api.decide, api.label, api.field, api.ignore, api.task, api.audit, api.model)
    routes = [
        Route("/", page),
        *(route(action.__name__, action) for action in (*actions, *changes)),
        route("workbook", lambda body: exports.workbook(api.learner)),
        route("corrections", lambda body: exports.corrections(api.learner)),
    ]
    return http.build_app(routes, listener, [Middleware(_OwnHost)])
