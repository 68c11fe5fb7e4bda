"""Writes generated reviews for the quickstart and the tests. Their accuracy means nothing.

python examples/generate_reviews.py FOLDER
"""

import csv
import random
import sys
from pathlib import Path

THINGS = ["soup", "service", "bread", "coffee", "music", "dessert", "salad", "fish", "welcome"]
WORDS = {
    "pos": ["wonderful", "excellent", "lovely", "superb", "delightful", "perfect"],
    "neg": ["awful", "dreadful", "terrible", "miserable", "horrid", "disappointing"],
}
OPINIONS = [
    "The {thing} was {word}.",
    "We all thought the {thing} was {word}.",
    "What {word} {thing} they have!",
    "I found the {thing} simply {word}.",
]
FILLERS = [
    "We went there on {day}.",
    "My {person} booked the table.",
    "The place is next to the {place}.",
    "We walked over from the {place}.",
    "My {person} asked about the {thing}.",
    "It is closed every {day} morning.",
]
SLOTS = {
    "thing": THINGS,
    "day": ["Monday", "Tuesday", "Friday", "Saturday", "Sunday"],
    "person": ["sister", "neighbour", "colleague", "uncle", "friend"],
    "place": ["station", "library", "harbour", "market", "museum"],
}


def sentence(rng: random.Random, label: str | None = None) -> str:
    """An opinion of that label, or a filler."""
    slots = {name: rng.choice(values) for name, values in SLOTS.items()}
    if label is None:
        return rng.choice(FILLERS).format(**slots)
    return rng.choice(OPINIONS).format(word=rng.choice(WORDS[label]), **slots)


def reviews(count: int, seed: int) -> list[dict[str, str]]:
    rng, rows = random.Random(seed), []
    for number in range(count):
        label, other = rng.sample(list(WORDS), 2)
        opinions = [label] * rng.randint(2, 3) + [other] * (rng.random() < 0.4)
        sentences = [sentence(rng, kind) for kind in opinions + [None] * rng.randint(3, 7)]
        rng.shuffle(sentences)
        rows.append(
            {"id": f"generated-{seed}-{number}", "text": " ".join(sentences), "label": label}
        )
    return rows


def write_csv(path: Path, rows: list[dict[str, str]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return path


if __name__ == "__main__":
    write_csv(Path(sys.argv[1], "train.csv"), reviews(1000, seed=0))
    write_csv(Path(sys.argv[1], "test.csv"), reviews(100, seed=1))
