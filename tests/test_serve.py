"""`hier-select serve`, as a real process on this machine's loopback address."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

import hier_select
from hier_select import serve
from hier_select.utils.web import MAX_BODY_BYTES

from .models import QUESTIONS, ROOT, TEXTS

STORED = ROOT / "tests/fixtures/format-3"


@contextmanager
def serving(model, *flags, **environment):
    command = [sys.executable, "-m", "hier_select", "serve", model, "--port", "0", *flags]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, cwd=ROOT, env=os.environ | environment
    ) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving at"))
            assert line.startswith("Serving at http://127.0.0.1:")
            process.port = int(line.rsplit(":", 1)[1])
            yield process
        finally:
            process.kill()


def call(server, body, headers=(), method="POST", path="/predict"):
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        content = body if isinstance(body, bytes | None) else json.dumps(body)
        connection.request(method, path, content, dict(headers))
        response = connection.getresponse()
        is_json = response.headers["content-type"] == "application/json"
        return response.status, json.load(response) if is_json else response.read().decode()


@pytest.fixture(scope="module")
def server():
    with serving(STORED / "ngrams") as process:
        yield process


@pytest.mark.slow
def test_callers_at_once_get_the_librarys_records(server):
    model = hier_select.load(STORED / "ngrams")
    options = [{"top_k": 1 + number % 3, "unselected": True} for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda own: call(server, {"inputs": TEXTS, "parameters": own}), options)
    assert list(answers) == [(200, model(TEXTS, **own)) for own in options]
    assert call(server, None, method="GET", path="/health") == (200, {"status": "ok"})


@pytest.mark.slow
def test_one_text_gives_a_list_of_one_and_a_path_stays_text(server):
    for text in (str(ROOT / "README.md"), "A broken \ud83d emoji"):
        status, (record,) = call(server, {"inputs": text})
        assert (status, "".join(entry["text"] for entry in record["rationale"])) == (200, text)
    assert call(server, {"inputs": []}) == (200, [])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"{", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (["A text."], "JSON object"),
        ({"text": "A text."}, 'needs "inputs"'),
        ({"inputs": 3}, "request.inputs"),
        ({"inputs": [3]}, "a text is a string"),
        ({"inputs": [{"body": "A text."}]}, "'text'"),
        ({"inputs": [{"text": "A text.", "query": "Why?"}]}, "takes no questions"),
        ({"inputs": [""] * 10_001}, "at most 10,000"),
        ({"inputs": "No. " * 400_000}, "at most 200,000 sentences"),
        ({"inputs": ["no\n" * 150_000, ["no"] * 60_000]}, "at most 200,000 sentences"),
        ({"inputs": ["A."], "parameter": {}}, "Did you mean 'parameters'"),
        ({"inputs": ["A."], "parameters": {"topk": 1}}, "Did you mean 'top_k'"),
        ({"inputs": ["A."], "parameters": {"top_k": 0}}, "cannot be 0"),
        ({"inputs": ["A."], "parameters": {"top_k": [1]}}, "top_k"),
        ({"inputs": ["A."], "parameters": {"top_k": "many"}}, "a count such as 3"),
        ({"inputs": ["A."], "parameters": {"min_score": 2}}, "from 0 to 1"),
        ({"inputs": ["A."], "parameters": {"unselected": "no"}}, "unselected"),
    ],
)
def test_a_bad_request_is_told_its_cause(server, body, message):
    status, answer = call(server, body)
    assert status == 400
    assert message in answer["error"]


def test_other_paths_methods_hosts_and_sizes_are_refused(server):
    assert call(server, None, method="GET") == (405, {"error": "Method Not Allowed"})
    assert call(server, None, path="/config.json") == (404, {"error": "Not Found"})
    assert call(server, {"inputs": []}, {"Host": "site.example"})[0] == 400
    assert call(server, {"inputs": []}, {"Origin": "https://site.example"})[0] == 403
    assert call(server, {"inputs": []}, {"Origin": f"http://127.0.0.1:{server.port}"})[0] == 200
    assert call(server, None, {"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413


@pytest.mark.slow
def test_the_servers_min_score_is_a_default_and_info_names_the_labels():
    labels = hier_select.load(STORED / "ngrams").task.values
    with serving(STORED / "ngrams", "--min-score", "1") as server:
        info = {"task": "classification", "labels": labels, "fields": {}, "min_score": 1}
        assert call(server, None, method="GET", path="/info") == (200, info)
        body = {"inputs": "The soup was awful."}
        assert call(server, body)[1][0]["abstained"] is True
        assert call(server, body | {"parameters": {"min_score": 0}})[1][0]["abstained"] is False


def test_waiting_requests_share_a_batch_and_each_gets_its_own_answer(monkeypatch):
    model, sizes = hier_select.load(STORED / "ngrams"), []
    bodies = [{"inputs": TEXTS[:2]}, {"inputs": [3]}, {"inputs": TEXTS[2]}]
    bodies += [{"inputs": TEXTS[0], "parameters": {"top_k": k}} for k in (1, 1.0, 0)]
    wanted = [model(TEXTS[:2]), model(TEXTS[2:3]), *(model(TEXTS[:1], top_k=k) for k in (1, 1.0))]
    run = hier_select.Model.run
    monkeypatch.setattr(hier_select.Model, "run", lambda m, e: sizes.append(len(e)) or run(m, e))

    async def ask():
        queue = serve._Queue(model, most=64)
        return await asyncio.gather(*(queue.answer(json.dumps(own).encode()) for own in bodies))

    responses = asyncio.run(ask())
    assert [response.status_code for response in responses] == [200, 400, 200, 200, 200, 400]
    assert [json.loads(own.body) for own in responses if own.status_code == 200] == wanted
    assert sizes == [3, 1, 1]


def test_a_small_request_is_answered_while_a_large_one_runs(monkeypatch):
    release, run = threading.Event(), hier_select.Model.run

    def held_if_large(model, examples):
        assert len(examples) == 1 or release.wait(60)
        return run(model, examples)

    monkeypatch.setattr(hier_select.Model, "run", held_if_large)
    predict = serve._routes(hier_select.load(STORED / "ngrams"), None)[0].endpoint

    def post(inputs):
        async def body():
            return json.dumps({"inputs": inputs}).encode()

        return asyncio.create_task(predict(SimpleNamespace(body=body)))

    async def ask():
        large, small = post(["The soup was awful. " * 600] * 2), post("Fine.")
        assert ((await small).status_code, large.done()) == (200, False)
        release.set()
        assert (await large).status_code == 200

    asyncio.run(ask())


@pytest.mark.slow
def test_a_token_guards_predictions_and_questions_are_answered():
    with serving(STORED / "questions", HIER_SELECT_TOKEN="secret") as server:
        for headers in ({}, {"Authorization": "Bearer sécret"}, {"Authorization": "Basic secret"}):
            assert call(server, {"inputs": QUESTIONS}, headers)[0] == 401
        answer = call(server, {"inputs": QUESTIONS}, {"Authorization": "Bearer secret"})
        assert answer == (200, hier_select.load(STORED / "questions")(QUESTIONS))
        assert call(server, None, method="GET", path="/health")[0] == 200
        assert call(server, None, method="GET", path="/info")[0] == 401


@pytest.mark.slow
def test_a_neural_model_is_served_too():
    with serving(STORED / "gru") as server:
        _, records = call(server, {"inputs": TEXTS})
    expected = hier_select.predict(STORED / "gru", TEXTS)
    assert [r["score"] for r in records] == pytest.approx([r["score"] for r in expected], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_the_running_request_finish(number):
    body = json.dumps({"inputs": TEXTS}).encode()
    with serving(STORED / "ngrams") as server:
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", "/predict", body[:10], {"Content-Length": str(len(body))})
        call(server, None, method="GET", path="/health")  # The first request has now been read.
        server.send_signal(number)
        connection.send(body[10:])
        assert len(json.load(connection.getresponse())) == len(TEXTS)
        connection.close()
        assert (server.wait(30), server.stderr.read()) == (0, "")


def test_what_cannot_be_served_is_refused_at_the_start(refusal, monkeypatch):
    assert "--int8 needs" in refusal("serve", STORED / "ngrams", "--int8")
    monkeypatch.delenv("HIER_SELECT_TOKEN", raising=False)
    assert "needs a token" in refusal("serve", STORED / "ngrams", "--host", "0.0.0.0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = refusal("serve", STORED / "ngrams", "--port", taken.getsockname()[1])
    assert "another --port" in message
