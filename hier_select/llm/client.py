"""A client for the chat completions of any OpenAI-compatible server.

It returns only whole replies to whole prompts. The API key stays in this module: it is removed
from whatever a server sends back, since some repeat it in their errors.
"""

import json
import logging
import os
import random
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import TypeVar

import httpx2
from pydantic import BaseModel, Field, ValidationError

from ..utils.errors import InputError

logger = logging.getLogger(__name__)

KEY_VARIABLE = "OPENAI_API_KEY"
REPLY_ATTEMPTS = 3  # For a reply that is invalid, cut or refused.
BUSY_ATTEMPTS = 5
FIRST_WAIT, MAX_WAIT = 0.5, 120.0  # Seconds
# With the default prompt, this fits in 4,096 tokens, which is Ollama's default window.
REPLY_TOKENS = 1000
_TIMEOUT = httpx2.Timeout(600, connect=10, pool=None)  # A local model may take minutes.
_BUSY = (408, 409, 429)
_TOKEN = re.compile(r"[A-Za-z]{1,9}|[\u0370-\u06ff]{1,2}|[^ ]")
_IDEOGRAPH = re.compile(r"[\u2e80-\ud7ff]")
_WINDOWS = [2**power for power in range(10, 21)]
_CUT_PROMPT = (
    "the server cut the prompt: it read {:,} tokens of about {:,}. Lower --max-prompt-tokens, or "
    "give the server a longer context"
)

Parsed = TypeVar("Parsed")


class RowFailure(Exception):
    """One row got no usable reply. The message is a clause, such as "the LLM refused"."""


class BadReply(RowFailure):
    """A reply that is invalid, cut or refused. Asking again may give a good one."""


class NoReply(RowFailure):
    """The server stayed busy or silent, which is no fault of the row."""


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def estimate_tokens(text: str) -> int:
    """Estimate a text's length in tokens, without knowing the LLM's tokenizer."""
    return len(_TOKEN.findall(text))


def _fewest_tokens(text: str) -> float:
    """A lower bound for any tokenizer: nearly a token a word, or one for three ideographs."""
    return 0.9 * max(min(len(text.split()), len(text) / 4), len(_IDEOGRAPH.findall(text)) / 3)


def _is_this_machine(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _endpoint(address: str) -> httpx2.URL:
    """The address of chat completions. No error repeats `address`, which may hold a secret."""
    try:
        url = httpx2.URL(address.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("Name the LLM's server with --llm-url, as in http://localhost:11434/v1.")
    if url.userinfo:
        raise InputError(f"Put the key in {KEY_VARIABLE}, and not in --llm-url.")
    base = url.path.rstrip("/").removesuffix("/chat/completions")
    return url.copy_with(path=f"{base}/chat/completions")


def _wait_after(response: httpx2.Response | None, attempt: int) -> float:
    """The seconds that the server asks for, or else an exponential backoff."""
    with suppress(ValueError):
        asked = float(response.headers.get("Retry-After", "") if response else "")
        if asked >= 0:
            return min(asked, MAX_WAIT)
    return FIRST_WAIT * 2.0**attempt * random.uniform(1, 1.5)


class ChatClient:
    """Thread-safe access to one model on one server. Creating it makes no connection."""

    def __init__(self, address: str, model: str) -> None:
        self.url, self.model = _endpoint(address), model
        self.host = self.url.netloc.decode()
        self.is_local = _is_this_machine(self.url.host)
        self.prompt_tokens = self.reply_tokens = 0  # As the server counted them.
        self.has_counted = True  # Whether every reply said how much of its prompt was read.
        self.stopped = threading.Event()  # Once it is set, no request starts.
        self._lock = threading.Lock()
        self._limit_name, self._limit, self._has_temperature = "max_tokens", REPLY_TOKENS, True

        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} has a character that no key has. Set it again.")
        headers = {"Content-Type": "application/json"}
        is_encrypted = self.url.scheme == "https"
        if self._key and (is_encrypted or self.is_local):
            headers["Authorization"] = f"Bearer {self._key}"
        elif self._key:
            logger.warning("%s is not sent to %s over plain HTTP.", KEY_VARIABLE, self.host)
        # A proxy is another machine, so it gets only encrypted requests that leave this one
        # anyway. httpx2 ignores the environment's proxies if it is given a transport.
        limits = httpx2.Limits(max_connections=None)
        may_use_proxy = is_encrypted and not self.is_local
        transport = None if may_use_proxy else httpx2.HTTPTransport(limits=limits)
        self._http = httpx2.Client(
            headers=headers, timeout=_TIMEOUT, limits=limits, transport=transport
        )

    def close(self) -> None:
        self._http.close()

    def _quoted(self, text: str) -> str:
        """A server's words, without the key and short enough for a message."""
        if len(self._key) > 3:  # A placeholder such as "x" would garble the words.
            text = text.replace(self._key, "[key]")
        return " ".join(text.split())[:300].rstrip(".")

    def _status(self, response: httpx2.Response) -> str:
        """An error's status code and its message."""
        detail = response.text
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            error = response.json()["error"]
            detail = str(error["message"] if isinstance(error, dict) else error)
        return f"{response.status_code} ({self._quoted(detail) or 'no message'})"

    def _post(self, body: Mapping[str, object]) -> httpx2.Response:
        """Send a request, and again while the server is busy or does not answer."""
        failure: Exception = NoReply("the run was stopped")
        for attempt in range(BUSY_ATTEMPTS):
            if self.stopped.is_set():
                break
            response = None
            try:
                response = self._http.post(self.url, content=json.dumps(body))
            except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
                cause = self._quoted(str(error))
                failure = InputError(f"Could not reach {self.host}: {cause}. Check --llm-url.")
            except httpx2.RequestError as error:
                failure = NoReply(f"the server did not answer ({type(error).__name__})")
            else:
                if response.status_code not in _BUSY and not response.is_server_error:
                    return response
                failure = NoReply(f"the server answered {self._status(response)}")
            if attempt < BUSY_ATTEMPTS - 1:
                self.stopped.wait(_wait_after(response, attempt))
        raise failure

    def _complete(self, request: Mapping[str, object], limit: int) -> _Completion:
        """One completion. An error that every row would get is an `InputError`."""
        body = {"model": self.model, **request, self._limit_name: limit}
        if self._has_temperature:
            body["temperature"] = 0
        response = self._post(body)
        status = response.status_code
        # OpenAI's reasoning models refuse these two keys, and Ollama reads only `max_tokens`.
        problem = response.text if status == 400 else ""
        is_renamed = "max_completion_tokens" in problem and "too large" not in problem
        if "max_tokens" in body and is_renamed:
            self._limit_name = "max_completion_tokens"
            return self._complete(request, limit)
        if "temperature" in body and "temperature" in problem:
            self._has_temperature = False
            return self._complete(request, limit)
        if status in (401, 403):  # The message may show a part of the key.
            raise InputError(
                f"{self.host} refused access ({status}). Set {KEY_VARIABLE} to its key, which is "
                "sent only over HTTPS or to this machine."
            )
        if status in (402, 404, 405) or 300 <= status < 400:  # A redirect could lead anywhere.
            raise InputError(
                f"{self.host} answered {self._status(response)}. Check --llm, and --llm-url, "
                "which usually ends in /v1."
            )
        if not response.is_success:
            raise RowFailure(f"the server answered {self._status(response)}")
        try:
            return _Completion.model_validate_json(response.content)
        except ValidationError:
            raise BadReply("the reply is not a chat completion") from None

    def _tokens_read(self, completion: _Completion) -> int | None:
        """Add a completion's usage to the totals, and return its prompt's part if it is given."""
        usage = completion.usage or _Usage()
        with self._lock:
            self.prompt_tokens += usage.prompt_tokens or 0
            self.reply_tokens += usage.completion_tokens or 0
            self.has_counted &= bool(usage.prompt_tokens)
        return usage.prompt_tokens or None

    def _content(self, choice: _Choice) -> str:
        if choice.message.refusal or choice.finish_reason == "content_filter":
            reason = self._quoted(choice.message.refusal or "content filter")
            raise BadReply(f"the LLM refused ({reason})")
        if choice.finish_reason in ("length", "abort", "error"):
            raise BadReply("the reply was cut short")
        return choice.message.content or ""

    def ask(
        self,
        instructions: str,
        prompt: str,
        schema: Mapping[str, object],
        parse: Callable[[str], Parsed],
    ) -> Parsed:
        """Return what `parse` makes of the first good reply, or raise a `RowFailure`.

        If `parse` raises `BadReply`, the LLM is asked again and told what was wrong.
        """
        named = {"name": "answer", "strict": True, "schema": schema}
        limit, complaint, last_read = self._limit, "", None
        for _ in range(REPLY_ATTEMPTS):
            messages = [
                {"role": "system", "content": instructions},
                {"role": "user", "content": prompt + complaint},
            ]
            response_format = {"type": "json_schema", "json_schema": named}
            request = {"messages": messages, "response_format": response_format}
            try:
                completion = self._complete(request, limit)
                read, choice = self._tokens_read(completion), completion.choices[0]
                if read:
                    is_retry, last_read = read == last_read, last_read or read
                    _refuse_cut_prompt(f"{instructions}\n{prompt}", read, is_retry)
                # More room helps hidden reasoning, <think> and long JSON, but not rambling.
                start = (choice.message.content or "").lstrip()[:1]
                if choice.finish_reason == "length" and start in ("", "<", "{", "`"):
                    limit *= 3
                parsed = parse(self._content(choice))
            except BadReply as error:
                problem = self._quoted(str(error))
                complaint = f"\n\nYour last reply could not be used: {problem}. Answer again."
            else:
                self._limit = max(self._limit, limit)
                return parsed
        raise RowFailure(f"{problem}, in the last of {REPLY_ATTEMPTS} attempts")


def _refuse_cut_prompt(sent: str, read: int, has_not_grown: bool) -> None:
    """Raise if the server, which says that it `read` so many tokens, dropped some in silence.

    A small cut shows only as a count that equals a usual window. That may be chance, so the prompt
    is sent again with a complaint added. It was cut if the count then `has_not_grown`.
    """
    estimate = estimate_tokens(sent)
    fills_window = any(abs(read - window) <= 2 for window in _WINDOWS)
    if read < _fewest_tokens(sent) or (fills_window and has_not_grown):
        raise RowFailure(_CUT_PROMPT.format(read, estimate))
    if fills_window:
        raise BadReply("the prompt may have been cut")
