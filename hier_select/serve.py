"""The `serve` command, which returns a document model's records over HTTP."""

import asyncio
import logging
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

import regex
from pydantic import Field, StrictBool, StrictFloat, StrictInt
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .data.source import Source
from .model import Model, load
from .runtime.examples import Example
from .runtime.selection import TopK
from .utils import web as http
from .utils.errors import InputError
from .utils.options import Options

logger = logging.getLogger(__name__)

MAX_INPUTS = 10_000  # A body of many empty texts is small, but their records are not.
MAX_SENTENCES = 200_000  # In a request. Time and memory grow with these more than with bytes.
_SMALL_BYTES = 20_000  # A request up to this size is batched with others.
# What can end a sentence: a stop, a line break in any form, or the bracket of a list's item.
_SENTENCE_END = regex.compile(r"(?:(?:[\p{Sentence_Terminal}…\n]|\\n|</?(?i:br|p)\b|\) ) *+)++")
_GATHER_SECONDS = 0.001
_SWITCH_SECONDS = 0.0005  # How soon a large request gives up Python's lock to a small one.


class _Body(Options):
    inputs: str | dict[str, Any] | list[Any]
    parameters: dict[str, Any] | None = None


class _Parameters(Options):
    top_k: StrictInt | StrictFloat | str | None = None
    all_sentences: StrictBool = False
    unselected: StrictBool = False
    min_score: float | None = Field(default=None, strict=True)


class _Job(NamedTuple):
    """A request that has been read and checked."""

    examples: list[Example]
    top_k: TopK
    min_score: float | None
    unselected: bool


def _check_sentences(examples: list[Example]) -> None:
    """Refuses a request with too many sentences, without splitting any text."""
    room = MAX_SENTENCES
    for example in examples:
        for cell in example.document.cells:
            ends = _SENTENCE_END.finditer(cell if isinstance(cell, str) else "")
            room -= sum(1 for _ in islice(ends, room + 1)) if isinstance(cell, str) else len(cell)
            if room < 0:
                raise InputError(
                    f"A request takes at most {MAX_SENTENCES:,} sentences, counting each stop and "
                    "line break. Send several requests, or use `hier-select predict`."
                )


def _read(model: Model, content: bytes) -> _Job:
    given = http.json_object(content)
    if "inputs" not in given:
        raise InputError('The body needs "inputs", as in {"inputs": ["A text."]}.')
    body = _Body.parse(given, "request")
    inputs = body.inputs if isinstance(body.inputs, list) else [body.inputs]
    if len(inputs) > MAX_INPUTS:
        raise InputError(f"A request takes at most {MAX_INPUTS:,} inputs. Send several requests.")
    own = _Parameters.parse(body.parameters, "parameters") if body.parameters else _Parameters()
    min_score = own.min_score if "min_score" in own.model_fields_set else model.min_score
    source = Source.for_model(model.config, inputs)
    source.columns.file = None  # No string is a path.
    examples = list(source.examples("all", quiet=True))
    if len(content) > _SMALL_BYTES:
        _check_sentences(examples)
    return _Job(examples, "all" if own.all_sentences else own.top_k, min_score, own.unselected)


def _run(model: Model, jobs: list[_Job]) -> list[Response]:
    """Answers requests that have the same parameters, as one batch."""
    examples = [example for job in jobs for example in job.examples]
    _, top_k, min_score, unselected = jobs[0]
    try:
        records = iter(model.with_options(top_k, min_score).explain(examples, unselected))
    except InputError as error:
        if len(jobs) == 1:
            return [http.json_response({"error": str(error)}, 400)]
        return [_run(model, [job])[0] for job in jobs]  # Only the bad request fails.
    return [http.json_response(list(islice(records, len(job.examples)))) for job in jobs]


def _answer(model: Model, bodies: list[bytes]) -> list[Response]:
    """One response for each request's body."""
    responses: dict[int, Response] = {}
    groups: defaultdict[str, dict[int, _Job]] = defaultdict(dict)
    for number, body in enumerate(bodies):
        try:
            job = _read(model, body)
            groups[repr(job[1:])][number] = job  # A `top_k` of 1 is a count, and 1.0 a share.
        except InputError as error:
            responses[number] = http.json_response({"error": str(error)}, 400)
    for jobs in groups.values():
        responses.update(zip(jobs, _run(model, list(jobs.values())), strict=True))
    return [responses[number] for number in range(len(bodies))]


class _Queue:
    """Answers requests in order on one thread, taking up to `most` that wait as one batch.

    More threads would only compete for Python's lock.
    """

    def __init__(self, model: Model, most: int) -> None:
        self._model, self._most, self._thread = model, most, ThreadPoolExecutor(1)
        self._waiting: list[tuple[bytes, asyncio.Future[Response]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def answer(self, body: bytes) -> Response:
        response = asyncio.get_running_loop().create_future()
        self._waiting.append((body, response))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await asyncio.shield(response)

    async def _work(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
            running = self._thread.submit(_answer, self._model, [body for body, _ in batch])
            try:
                responses = await asyncio.wrap_future(running)
            except Exception:
                logger.exception("A request failed.")
                responses = [http.json_response({"error": "The server failed."}, 500)] * len(batch)
            for (_, future), response in zip(batch, responses, strict=True):
                future.set_result(response)
            await self._gather()

    async def _gather(self) -> None:
        """Waits while more requests keep coming, since a batch has a fixed cost of several."""
        count = 0
        while count < len(self._waiting) < self._most:
            count = len(self._waiting)
            await asyncio.sleep(_GATHER_SECONDS)


def _info(model: Model) -> dict[str, object]:
    specs = model.fields.specs if model.fields else []
    return {
        "task": model.task.name if model.has_labels else None,
        "labels": model.task.values if model.task.has_classes else [],
        "fields": {spec.name: {"type": spec.type, "several": spec.several} for spec in specs},
        "min_score": model.min_score,
    }


def _routes(model: Model, token: str | None) -> list[Route]:
    small, large = _Queue(model, most=64), _Queue(model, most=1)

    async def predict(request: Request) -> Response:
        body = await request.body()
        return await (small if len(body) <= _SMALL_BYTES else large).answer(body)

    async def info(request: Request) -> Response:
        return http.json_response(_info(model))

    async def health(request: Request) -> Response:
        return http.json_response({"status": "ok"})

    guard = [Middleware(http.RequireToken, token)] if token else []
    return [
        Route("/predict", predict, methods=["POST"], middleware=guard),
        Route("/info", info, middleware=guard),
        Route("/health", health),
    ]


def _announce(url: str) -> None:
    logger.info("Serving at %s", url)
    logging.getLogger("hier_select").setLevel(logging.WARNING)  # Or each request would add a line.


def serve(
    model: str,
    host: str,
    port: int,
    device: str | None = None,
    min_score: float | None = None,
    int8: bool = False,
) -> None:
    """Serves a model until Ctrl-C. `min_score` is for requests that give none."""
    token = os.environ.get(http.TOKEN_VARIABLE)
    if host not in (http.LOCAL_HOST, "localhost") and not token:
        raise InputError(
            f"Serving on {host} needs a token. Set the environment variable {http.TOKEN_VARIABLE} "
            "to a long random string, which callers send as Authorization: Bearer TOKEN."
        )
    loaded = load(model, device, int8)
    if not isinstance(loaded, Model):
        raise InputError(f"{model} is a bag model, and serve takes document models.")
    routes = _routes(loaded.with_options(min_score=min_score), token)
    with http.listen(host, port) as listener:
        sys.setswitchinterval(_SWITCH_SECONDS)
        http.run(
            http.build_app(routes, listener), listener, lambda: _announce(http.url_of(listener))
        )
