"""Writes generated support messages for docs/label-names.md. Their accuracy means nothing.

python examples/generate_messages.py FOLDER
"""

import csv
import random
import sys
from pathlib import Path

REQUESTS = {
    "Billing": [
        "I was charged twice for the {thing}.",
        "The invoice for the {thing} shows the wrong amount.",
        "Why is there an extra fee on my bill?",
    ],
    "Delivery": [
        "The parcel with my {thing} has not arrived.",
        "The courier left the package at the wrong address.",
        "When will the {thing} be shipped?",
    ],
    "Login": [
        "I forgot my password.",
        "The site rejects my username when I sign in.",
        "I am locked out of my account.",
    ],
    "Broken product": [
        "The {thing} stopped working after a day.",
        "There is a crack in the {thing}.",
        "The {thing} is faulty and will not switch on.",
    ],
}
THINGS = ["kettle", "lamp", "radio", "blender", "heater", "camera"]
OPENINGS = ["Hello.", "Good morning.", "I hope that you are well.", "Sorry to write again."]
ASIDES = ["I am away until Monday.", "My sister recommended you.", "I live in a small town."]
CLOSINGS = ["Thank you.", "Kind regards.", "Please answer soon."]


def messages(count: int, seed: int) -> list[dict[str, str]]:
    rng, rows = random.Random(seed), []
    for _ in range(count):
        label, thing = rng.choice(list(REQUESTS)), rng.choice(THINGS)
        requests = [request.format(thing=thing) for request in rng.sample(REQUESTS[label], 2)]
        sentences = [rng.choice(OPENINGS), *requests, rng.choice(ASIDES), rng.choice(CLOSINGS)]
        rows.append({"text": " ".join(sentences), "label": label})
    return rows


def write_messages(folder: Path) -> None:
    """messages.csv has no labels. checked.csv has other messages, with labels."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "messages.csv": (messages(80, 0), ["text"]),
        "checked.csv": (messages(40, 1), ["text", "label"]),
    }
    for name, (rows, columns) in files.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    write_messages(Path(sys.argv[1]))
