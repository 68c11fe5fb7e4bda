import random

import pytest


@pytest.fixture(autouse=True)
def seeded_audits(monkeypatch):
    chance = random.Random(0)
    monkeypatch.setattr(random, "SystemRandom", lambda: chance)
