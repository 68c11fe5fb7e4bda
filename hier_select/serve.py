"""The `serve` command, which returns a document model's records over HTTP."""

import asyncio
import logging
import os
from collections.abc import Callable
from typing import Any

from pydantic import Field, StrictBool, StrictFloat, StrictInt
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from . import web as http
from .errors import InputError
from .model import Model, load
from .options import Options

logger = logging.getLogger(__name__)

MAX_INPUTS = 10_000  # A body of many empty texts is small, but their records are not.


class _Body(Options):
    inputs: str | dict[str, Any] | list[Any]
    parameters: dict[str, Any] | None = None


class _Parameters(Options):
    top_k: StrictInt | StrictFloat | str | None = None
    all_sentences: StrictBool = False
    unselected: StrictBool = False
    min_score: float | None = Field(None, strict=True)


def _answer(pipeline: Callable[..., Any], content: bytes) -> Response:
    given = http.json_object(content)
    if "inputs" not in given:
        raise InputError('The body needs "inputs", as in {"inputs": ["A text."]}.')
    body = _Body.parse(given, "request")
    inputs = body.inputs if isinstance(body.inputs, list) else [body.inputs]
    if len(inputs) > MAX_INPUTS:
        raise InputError(f"A request takes at most {MAX_INPUTS:,} inputs. Send several requests.")
    parameters = _Parameters.parse(body.parameters or {}, "parameters")
    return http.json_response(pipeline(inputs, **parameters.given()))


def _routes(pipeline: Callable[..., Any], token: str | None) -> list[Route]:
    # Threads that predict at once only compete for Python's lock, which halves the rate.
    one_at_a_time = asyncio.Lock()

    async def predict(request: Request) -> Response:
        body = await request.body()
        async with one_at_a_time:
            return await run_in_threadpool(_answer, pipeline, body)

    async def health(request: Request) -> Response:
        return http.json_response({"status": "ok"})

    guard = [Middleware(http.RequireToken, token)] if token else []
    return [
        Route("/predict", predict, methods=["POST"], middleware=guard),
        Route("/health", health),
    ]


def _announce(url: str) -> None:
    logger.info("Serving at %s", url)
    logging.getLogger("hier_select").setLevel(logging.WARNING)  # Or each request would add a line.


def serve(model: str, host: str, port: int, device: str | None) -> None:
    token = os.environ.get(http.TOKEN_VARIABLE)
    if host not in (http.LOCAL_HOST, "localhost") and not token:
        raise InputError(
            f"Serving on {host} needs a token. Set the environment variable {http.TOKEN_VARIABLE} "
            "to a long random string, which callers send as Authorization: Bearer TOKEN."
        )
    pipeline = load(model, device)
    if not isinstance(pipeline, Model):
        raise InputError(f"{model} is a bag model, and serve takes document models.")
    with http.listen(host, port) as listener:
        app = http.build_app(_routes(pipeline, token), listener)
        http.run(app, listener, lambda: _announce(http.url_of(listener)))
