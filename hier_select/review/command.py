"""The `review` command: opens a project, starts its learner, and serves the page."""

import logging
import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..storage.folders import locked
from ..utils import web as http
from ..utils.errors import InputError
from . import exports
from .api import Api, Json
from .fitting import Fitter, load_given_model
from .importing import import_data
from .learner import THREAD_NAME, Learner
from .project import Project
from .settings import Settings
from .store import FILE, PRIVATE, Store

logger = logging.getLogger(__name__)

TOKEN_FILE = ".token"
# A request needs Python's lock many times, and by default waits 5 ms for a refit each time.
_SWITCH_SECONDS = 0.0005
# The page's address contains the token, so no other page may frame it or learn that address.
_PAGE_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Frame-Options": "DENY",
}


def _check_folders(folder: Path, data: str | None) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--project must be a folder, and {folder} is a file.")
    if data is None and not (folder / FILE).exists():
        raise InputError(f"{folder} is not a project yet. Say which data to review.")
    if data and folder.resolve().is_relative_to(Path(data).resolve()):
        raise InputError(f"Put --project outside {data}, or its files would be read as documents.")


@contextmanager
def open_project(
    folder: Path,
    data: str | None = None,
    labels: Sequence[str] = (),
    model: str | None = None,
    questions: Sequence[str] = (),
    flags: Mapping[str, str] | None = None,
    int8: bool = False,
) -> Iterator[Learner]:
    """Open a project and lock it against other processes. Its learner is not started."""
    _check_folders(folder, data)
    flags = dict(flags or {})
    device = flags.pop("training.device", None)  # It is for this start only.
    with locked(folder, "--project"), closing(Store(folder)) as store:
        settings = Settings.read(store).updated(data, model, questions, flags)
        given = load_given_model(settings.model, device) if settings.model else None
        import_data(store, settings, labels, given)
        project = Project(store)
        yield Learner(project, Fitter(project.settings, folder, given, device, int8))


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
    """Build the server's routes and guards. It serves one page and JSON, and never a file."""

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


def _token(folder: Path) -> str:
    """Return the project's token. It is kept, so that an open page can save after a restart."""
    if token := os.environ.get(http.TOKEN_VARIABLE):
        return token
    file = folder / TOKEN_FILE
    if not (file.exists() and file.stat().st_size):
        file.touch(PRIVATE)
        file.write_text(secrets.token_urlsafe(), "ascii")
    return file.read_text("ascii")


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """Filter the log, in which each refit would repeat the messages of `train`."""
    return record.threadName != THREAD_NAME or record.levelno >= logging.ERROR


def review(
    data: str | None,
    project: str,
    labels: Sequence[str],
    model: str | None,
    questions: Sequence[str],
    no_browser: bool,
    host: str,
    port: int,
    flags: Mapping[str, str],
    int8: bool,
) -> None:
    folder = Path(project)
    with (
        open_project(folder, data, labels, model, questions, flags, int8) as learner,
        http.listen(host, port) as listener,
    ):
        token = _token(folder)
        address = f"{http.url_of(listener)}/?{urlencode({'token': token})}"

        def start() -> None:
            logger.info("Reviewing at %s", address)
            logger.info("Each decision is saved at once. Ctrl-C stops the server.")
            for handler in logging.getLogger("hier_select").handlers:
                handler.addFilter(_is_worth_showing)
            sys.setswitchinterval(_SWITCH_SECONDS)
            learner.start()
            if not no_browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

        http.run(review_app(Api(learner, folder), token, listener), listener, start)
        learner.stop()
