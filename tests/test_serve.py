"""`hier-select serve`, as a real process on this machine's loopback address."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

import hier_select
from hier_select.web import MAX_BODY_BYTES

from .models import QUESTIONS, ROOT, TEXTS


@contextmanager
def serving(model, **environment):
    command = [sys.executable, "-m", "hier_select", "serve", model, "--port", "0"]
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
def server(trained):
    with serving(trained("ngrams")) as process:
        yield process


def test_callers_at_once_get_the_librarys_records(server, trained):
    model = hier_select.load(trained("ngrams"))
    options = [{"top_k": 1 + number % 3, "unselected": True} for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda own: call(server, {"inputs": TEXTS, "parameters": own}), options)
    assert list(answers) == [(200, model(TEXTS, **own)) for own in options]
    assert call(server, None, method="GET", path="/health") == (200, {"status": "ok"})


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
    assert call(server, None, {"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413


def test_a_token_guards_predictions_and_questions_are_answered(trained):
    with serving(trained("questions"), HIER_SELECT_TOKEN="secret") as server:
        for headers in ({}, {"Authorization": "Bearer sécret"}, {"Authorization": "Basic secret"}):
            assert call(server, {"inputs": QUESTIONS}, headers)[0] == 401
        answer = call(server, {"inputs": QUESTIONS}, {"Authorization": "Bearer secret"})
        assert answer == (200, hier_select.load(trained("questions"))(QUESTIONS))
        assert call(server, None, method="GET", path="/health")[0] == 200


def test_a_neural_model_is_served_too(trained):
    with serving(trained("gru")) as server:
        _, records = call(server, {"inputs": TEXTS})
    expected = hier_select.predict(trained("gru"), TEXTS)
    assert [r["score"] for r in records] == pytest.approx([r["score"] for r in expected], abs=1e-5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_the_running_request_finish(trained, number):
    body = json.dumps({"inputs": TEXTS}).encode()
    with serving(trained("ngrams")) as server:
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", "/predict", body[:10], {"Content-Length": str(len(body))})
        call(server, None, method="GET", path="/health")  # The first request has now been read.
        server.send_signal(number)
        connection.send(body[10:])
        assert len(json.load(connection.getresponse())) == len(TEXTS)
        connection.close()
        assert (server.wait(30), server.stderr.read()) == (0, "")


def test_what_cannot_be_served_is_refused_at_the_start(trained, refusal, monkeypatch):
    monkeypatch.delenv("HIER_SELECT_TOKEN", raising=False)
    assert "needs a token" in refusal("serve", trained("ngrams"), "--host", "0.0.0.0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = refusal("serve", trained("ngrams"), "--port", taken.getsockname()[1])
    assert "another --port" in message
