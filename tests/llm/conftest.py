from functools import partial

import pytest

import hier_select
from hier_select.llm import client

from .server import KEYWORDS, StandIn


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with StandIn() as running:
        yield running


@pytest.fixture
def label(server):
    return partial(hier_select.label, llm="tiny", llm_url=server.url, labels=list(KEYWORDS))


@pytest.fixture
def command(server):
    """The words of a command, without its data and its output."""
    return ["label", "--llm", "tiny", "--llm-url", server.url, "--labels", *KEYWORDS]
