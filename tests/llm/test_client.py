"""What `label` does about bad replies, busy servers, kills and the key."""

import json
import logging
import subprocess
import sys
import threading

import httpx2
import pytest

import hier_select
from hier_select import InputError
from hier_select.llm import client, job

from .server import Raw, StandIn, by_keyword, completion

KEY = "sk-secret-4711"
PARCEL = "Hello there. My parcel is late."
GOOD = {"sentences": [2], "label": "Delivery"}
BAD_REPLIES = {
    "prose": (lambda a: "It is about delivery.", "not JSON"),
    "no content": (lambda a: completion(None, a.tokens), "not JSON"),
    "another label": (lambda a: {**GOOD, "label": "Refunds"}, "not in the list"),
    "no such sentence": (lambda a: {**GOOD, "sentences": [3]}, "cites sentence 3"),
    "sentence 0": (lambda a: {**GOOD, "sentences": [0]}, "cites sentence 0"),
    "true as a number": (lambda a: {**GOOD, "sentences": [True]}, "not JSON"),
    "a quote": (lambda a: {**GOOD, "sentences": ["My parcel is lost."]}, "not JSON"),
    "a missing key": (lambda a: {"label": "Delivery"}, "not JSON"),
    "cut": (lambda a: completion(GOOD, a.tokens, "length"), "cut short"),
    "refused": (lambda a: completion(GOOD, a.tokens, refusal="I cannot."), "refused (I cannot)"),
    "filtered": (lambda a: completion(GOOD, a.tokens, "content_filter"), "refused"),
    "a web page": (lambda a: Raw(200, "<html>"), "not a chat completion"),
}


def in_turn(*answers):
    """Gives each answer once, and the last from then on."""
    pending = list(answers)
    return lambda asked: (pending.pop(0) if len(pending) > 1 else pending[0])(asked)


def messages(count):
    return [f"Message {number}. My parcel is late." for number in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", BAD_REPLIES)
def test_a_bad_reply_is_tried_again_and_never_becomes_a_label(label, server, kind):
    bad, reason = BAD_REPLIES[kind]
    server.answer = lambda asked: (bad if "parcel" in asked.prompt else by_keyword)(asked)
    failed, other = label([PARCEL, "The invoice is wrong."])
    assert (failed["label"], failed["rationale"], failed["model_labelled"]) == (None, [], False)
    assert reason in failed["warning"]
    assert other["label"] == "Billing"
    assert len(server.requests) == client.REPLY_ATTEMPTS + 1

    server.answer = in_turn(bad, by_keyword)
    assert label([PARCEL])[0]["label"] == "Delivery"
    assert reason in server.requests[-1].prompt


def test_a_reply_after_reasoning_and_in_a_code_fence_is_read(label, server):
    server.answer = lambda asked: f"<think>{{Hm}}</think>\n```json\n{json.dumps(GOOD)}\n```"
    assert label([PARCEL])[0]["label"] == "Delivery"


def test_a_model_that_reasons_gets_its_own_keys_and_more_room(label, server):
    def answer(asked):
        if "max_tokens" in asked.body:
            return Raw(400, {"error": {"message": "Use 'max_completion_tokens' instead."}})
        if "temperature" in asked.body:
            return Raw(400, {"error": {"message": "Unsupported value: 'temperature'"}})
        if asked.body["max_completion_tokens"] < 2000:
            return completion("", asked.tokens, "length")
        return GOOD

    server.answer = answer
    assert [record["label"] for record in label(messages(3), concurrency=1)] == ["Delivery"] * 3
    assert len(server.requests) == 3 + 3  # Each lesson is learnt once.


def test_a_busy_server_is_asked_again(label, server):
    busy = [Raw(429, "", [("Retry-After", "0")]), Raw(503), None]
    server.answer = in_turn(*(lambda asked, own=own: own for own in busy), by_keyword)
    assert label([PARCEL])[0]["label"] == "Delivery"
    assert len(server.requests) == 4
    for asked, waited in (("7", 7), ("86400", client.MAX_WAIT), ("soon", 0), ("-1", 0)):
        response = httpx2.Response(429, headers={"Retry-After": asked})
        assert client._wait_after(response, 0) == waited


def test_a_prompt_that_the_server_refuses_fails_only_its_row(label, server):
    too_long = Raw(400, {"error": {"message": "The request exceeds the context size."}})
    server.answer = lambda asked: too_long if "parcel" in asked.prompt else by_keyword(asked)
    failed, other = label([PARCEL, "The invoice is wrong."])
    assert "400 (The request exceeds the context size)" in failed["warning"]
    assert (other["label"], len(server.requests)) == ("Billing", 2)


@pytest.mark.parametrize(("window", "requests"), [(300, 1), (2048, 2)])
def test_a_prompt_that_is_cut_in_silence_gives_no_label(label, server, window, requests):
    server.answer = lambda asked: completion(by_keyword(asked), min(asked.tokens, window))
    long = "The parcel went missing yesterday. " * 230
    cut, whole = label([long, PARCEL], max_prompt_tokens=4000)
    assert max(asked.tokens for asked in server.requests) > window
    assert (cut["label"], whole["label"]) == (None, "Delivery")
    assert f"cut the prompt: it read {window:,} tokens" in cut["warning"]
    assert len(server.requests) == requests + 1


def test_a_count_that_equals_a_window_by_chance_is_no_cut(label, server):
    server.answer = lambda asked: completion(GOOD, 1024 + 20 * (len(server.requests) - 1))
    assert label([PARCEL])[0]["label"] == "Delivery"


def test_a_server_that_counts_no_tokens_is_pointed_out(label, server, caplog):
    server.answer = lambda asked: completion(GOOD, None)
    assert label([PARCEL])[0]["label"] == "Delivery"
    assert "a cut prompt would go unnoticed" in caplog.text


def test_a_run_in_which_nothing_works_stops_paying(label, server):
    server.answer = lambda asked: "No."
    records = label(messages(200), concurrency=1)
    assert [record["label"] for record in records] == [None] * 200
    assert len(server.requests) <= (job.MAX_FAILURES + 2) * client.REPLY_ATTEMPTS
    assert "the run was stopped" in records[-1]["warning"]


def test_requests_wait_side_by_side(label, server):
    together = threading.Barrier(3, timeout=20)
    server.answer = lambda asked: (together.wait(), GOOD)[1]
    records = label(messages(6), concurrency=3)
    assert [record["id"] for record in records if record["label"]] == list(range(6))
    assert len(server.requests) == 6


def test_nothing_is_paid_for_twice(label, server, tmp_path):
    output = tmp_path / "labels.jsonl"

    def paid(texts, **options):
        server.requests.clear()
        label(texts, **{"output": output, **options})
        return len(server.requests)

    assert paid(messages(3) * 2) == 3
    first = output.read_bytes()
    assert paid(messages(3) * 2) == 0
    assert output.read_bytes() == first
    assert paid(messages(4), output=tmp_path / "labels.xlsx") == 1
    assert paid(messages(3), llm="another") == 3
    assert paid(messages(3), labels={"Billing": "money", "Delivery": None}) == 3


@pytest.mark.slow
def test_finished_work_survives_a_kill(command, server, cli, refusal, tmp_path):
    data, output = tmp_path / "rows.jsonl", tmp_path / "out" / "labels.jsonl"
    data.write_text("".join(json.dumps({"text": text}) + "\n" for text in messages(8)))
    words = [*command, "--concurrency", "1", "--output", output, data]
    reached, killed = threading.Event(), threading.Event()

    def answer(asked):
        if len(server.requests) == 6:
            reached.set()
            killed.wait(60)
        return GOOD

    server.answer = answer
    with subprocess.Popen([sys.executable, "-m", "hier_select", *words]) as process:
        try:
            assert reached.wait(120)
            assert "Another run is writing" in refusal(*words)
        finally:
            process.kill()
            killed.set()
    assert not output.exists()
    (summary,) = cli(*words)
    assert (summary["rows"], summary["reused"], len(server.requests)) == (8, 5, 6 + 3)
    assert len(output.read_text().splitlines()) == 8


@pytest.mark.parametrize("status", [200, 400, 401, 404, 500])
def test_the_key_is_sent_and_never_shown(label, server, tmp_path, monkeypatch, caplog, status):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    echo = Raw(status, {"error": {"message": f"Bad key: {KEY}"}})
    server.answer = lambda a: completion("", a.tokens, refusal=KEY) if status == 200 else echo
    try:
        shown = str(label([PARCEL], output=tmp_path / "out.jsonl"))
    except InputError as error:
        shown = str(error)
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "[key]" in shown or "refused access" in shown
    assert KEY not in shown + caplog.text
    assert all(KEY.encode() not in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("url", "has_key"),
    [
        ("https://llm.example/v1", True),
        ("http://localhost:1/v1/", True),
        ("http://[::1]:1/v1/chat/completions", True),
        ("http://llm.example/v1", False),
        ("http://localhost.example/v1", False),
        ("http://192.0.2.1/v1", False),
    ],
)
def test_the_key_does_not_leave_over_plain_http(monkeypatch, url, has_key):
    """No connection is made, since the transport is replaced."""
    sent = []

    def handle_request(self, request):
        sent.append(request)
        return httpx2.Response(200, json=completion(GOOD, 500).body)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle_request)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    hier_select.label([PARCEL], llm="tiny", llm_url=url, labels=["Billing", "Delivery"])
    (request,) = sent
    assert ("Authorization" in request.headers) == has_key
    assert request.url.path == "/v1/chat/completions"


def test_text_goes_only_to_the_named_server(label, server, monkeypatch):
    with StandIn() as other:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, other.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        server.answer = lambda asked: Raw(307, "", [("Location", f"{other.url}/chat/completions")])
        with pytest.raises(InputError, match="answered 307"):
            label([PARCEL])
        for url in ("", None, "localhost:11434", "file:///v1"):
            with pytest.raises(InputError, match="Name the LLM's server"):
                label([PARCEL], llm_url=url)
        with pytest.raises(
            InputError, match=r"^Put the key in OPENAI_API_KEY, and not in --llm-url"
        ):
            label([PARCEL], llm_url=server.url.replace("//", f"//me:{KEY}@"))
        assert (len(server.requests), other.requests) == (1, [])


def test_a_server_that_is_gone_ends_the_run(label, server):
    server.__exit__()
    with pytest.raises(InputError, match=f"Could not reach 127.0.0.1:{server.server_port}"):
        label(messages(50))
