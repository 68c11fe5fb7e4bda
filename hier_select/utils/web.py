"""Runs a Starlette application on uvicorn, with a token, a limit on the body and JSON errors."""

import json
import secrets
import signal
import socket
from collections.abc import Callable, Sequence
from ipaddress import ip_address
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import InputError

LOCAL_HOST = "127.0.0.1"
TOKEN_VARIABLE = "HIER_SELECT_TOKEN"
MAX_BODY_BYTES = 20_000_000
_SHUTDOWN_SECONDS = 30  # How long running requests get to finish.


def json_response(content: object, status: int = 200) -> Response:
    """A JSON response, in which a dataclass becomes an object.

    Starlette's `JSONResponse` fails on a lone surrogate, which a user's text may contain.
    """
    return Response(json.dumps(content, default=vars), status, media_type="application/json")


def json_object(body: bytes) -> dict[str, Any]:
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The request's body is not JSON: {error}.") from None
    if not isinstance(content, dict):
        raise InputError("The request's body must be a JSON object.")
    return content


def _error_response(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return json_response({"error": str(error)}, 400)
    response = json_response({"error": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    return response


class RequireToken:
    """Middleware that refuses a request without `Authorization: Bearer TOKEN`."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        matches = secrets.compare_digest(given.encode("latin-1"), self.token.encode())
        if matches and scheme.lower() == "bearer":
            return await self.app(scope, receive, send)
        refusal = json_response({"error": "Send the header Authorization: Bearer TOKEN."}, 401)
        refusal.headers["WWW-Authenticate"] = "Bearer"
        await refusal(scope, receive, send)


class _SameOrigin:
    """Middleware that refuses the requests that another site's page makes from a browser."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host")
        if headers.get("origin") in (None, f"http://{host}", f"https://{host}"):
            return await self.app(scope, receive, send)
        refusal = json_response({"error": "The Origin is not this server's."}, 403)
        await refusal(scope, receive, send)


def listen(host: str, port: int) -> socket.socket:
    """Opens a listening socket. Port 0 takes any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from None
    # Without this, each response on a reused connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _host_name(listener: socket.socket) -> str:
    host = listener.getsockname()[0]
    return f"[{host}]" if ":" in host else host


def url_of(listener: socket.socket) -> str:
    return f"http://{_host_name(listener)}:{listener.getsockname()[1]}"


def build_app(
    routes: Sequence[BaseRoute], listener: socket.socket, middleware: Sequence[Middleware] = ()
) -> Starlette:
    """Builds the application. An `InputError` becomes a 400, with its message under `error`."""
    middleware = [Middleware(_SameOrigin), *middleware]
    if ip_address(listener.getsockname()[0]).is_loopback:
        # Otherwise a web page could reach this server by pointing its own domain name at it.
        names = ["localhost", _host_name(listener)]
        middleware = [Middleware(TrustedHostMiddleware, allowed_hosts=names), *middleware]
    return Starlette(
        routes=routes,
        middleware=middleware,
        exception_handlers={InputError: _error_response, HTTPException: _error_response},
        max_body_size=MAX_BODY_BYTES,
    )


def run(app: Starlette, listener: socket.socket, on_ready: Callable[[], object]) -> None:
    """Serves until SIGINT or SIGTERM. It then finishes the running requests, and returns."""
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which by default would kill the process.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    on_ready()
    server.run([listener])
