"""A stand-in for an OpenAI-compatible server, on this machine."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEYWORDS = {"Billing": "invoice", "Delivery": "parcel", "Login": "password"}


class Asked(NamedTuple):
    body: dict
    headers: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def tokens(self):
        return sum(len(message["content"]) for message in self.body["messages"]) // 4

    @property
    def sentences(self):
        return {int(n): text for n, text in re.findall(r"^\[(\d+)] (.*)", self.prompt, re.M)}

    def numbers_with(self, word):
        return [number for number, text in self.sentences.items() if word in text]


class Raw(NamedTuple):
    """A response that is sent as it is."""

    status: int
    body: object = ""
    headers: tuple = ()


def completion(content, tokens, finish_reason="stop", **message):
    text = content if isinstance(content, str | None) else json.dumps(content)
    choice = {"message": {"content": text, **message}, "finish_reason": finish_reason}
    usage = tokens and {"prompt_tokens": tokens, "completion_tokens": 10}
    return Raw(200, {"choices": [choice], "usage": usage})


def by_keyword(asked):
    """Gives the labels whose keyword is in a sentence, in the form that the schema asks for."""
    found = [{"sentences": asked.numbers_with(w), "label": name} for name, w in KEYWORDS.items()]
    found = [own for own in found if own["sentences"]]
    if "labels" in asked.body["response_format"]["json_schema"]["schema"]["properties"]:
        return {"labels": found}
    return found[0] if found else {"sentences": [], "label": "Billing"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = Asked(body, dict(self.headers))
        self.server.requests.append(asked)
        reply = self.server.answer(asked) if self.path == "/v1/chat/completions" else Raw(404)
        if reply is None:  # The connection is dropped.
            return
        status, content, headers = (
            reply if isinstance(reply, Raw) else completion(reply, asked.tokens)
        )
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(content))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """`answer` takes an `Asked`, and returns the LLM's content or a `Raw` response."""

    def __init__(self, answer=by_keyword):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # A client that was killed breaks its connection.
