"""Writes generated PDF agreements and their true values for docs/values.md.

Their accuracy means nothing.

python examples/generate_agreements.py FOLDER
"""

import csv
import random
import sys
from datetime import date, timedelta
from pathlib import Path

from generate_contracts import write_pdf

FIRST_WORDS = ["Alder", "Brightwater", "Corvid", "Dunmore", "Elmstead", "Fenwick", "Garnet",
               "Halcyon", "Ironbark", "Juniper", "Kestrel", "Larkspur"]  # fmt: skip
ENDINGS = ["Logistics Ltd", "Software, Inc.", "Foods LLC", "Robotics GmbH", "Media Corp."]
LAWS = ["the State of New York", "Delaware", "England and Wales", "Ontario", "Singapore"]
CITIES = ["Chicago", "London", "Toronto", "Berlin", "Dublin"]
TERMS = {"1 year": "one (1) year", "2 years": "two years", "6 months": "six (6) months"}
OPENINGS = [
    "This Agreement is made on {day:%B} {day.day}, {day.year} between {one} and {other}.",
    "This Agreement is dated {day.day} {day:%B %Y}. The parties are {one} and {other}.",
]
CLAUSES = {
    "Governing law": [
        "This Agreement is governed by the laws of {law}.",
        "The law of {law} shall govern any dispute under this Agreement.",
    ],
    "Renewal term": [
        "After the initial term, this Agreement renews for further periods of {term}.",
        "Unless ended, this Agreement will automatically renew for {term} at a time.",
    ],
    "Annual fee": [
        "The Customer shall pay an annual fee of {fee}.",
        "The annual fee is {fee}, payable in advance.",
    ],
}
OTHER_CLAUSES = [
    "Invoices are due within thirty (30) days of receipt.",
    "The Supplier shall hold insurance of $2,000,000.",
    "The goods shall be delivered to the Customer's site in {city}.",
    "The first delivery is planned for {later:%B} {later.day}, {later.year}.",
    "Faults shall be repaired within 14 days.",
    "Late payment carries a charge of $250.",
]


def write_agreement(path: Path, rng: random.Random) -> dict[str, str]:
    """Write one PDF, and return its row as a person might type it."""
    day = date(2020, 1, 1) + timedelta(rng.randrange(1800))
    one, other = (f"{word} {rng.choice(ENDINGS)}" for word in rng.sample(FIRST_WORDS, 2))
    law, term = rng.choice(LAWS), rng.choice([*TERMS, ""])
    fee = f"{rng.choice('$€£')}{rng.randrange(12, 480) * 500:,}"
    words = {"day": day, "later": day + timedelta(rng.randrange(30, 200)), "one": one, "fee": fee}
    words |= {"other": other, "law": law, "term": TERMS.get(term), "city": rng.choice(CITIES)}
    clauses = [rng.choice(own) for name, own in CLAUSES.items() if term or name != "Renewal term"]
    clauses += OTHER_CLAUSES
    rng.shuffle(clauses)
    texts = [
        clause.format(**words).replace("..", ".") for clause in [rng.choice(OPENINGS), *clauses]
    ]
    write_pdf(path, texts)
    return {
        "file": f"{path.parent.name}/{path.name}",
        "Agreement date": f"{day.day} {day:%b %Y}",
        "Parties": f"{one}; {other}",
        "Governing law": law.removeprefix("the State of "),
        "Renewal term": term,
        "Annual fee": fee,
    }


def write_agreements(folder: Path) -> None:
    """Write 40 PDFs, a table with the values of the first 15, and one with those of the others."""
    rng = random.Random(0)
    rows = [write_agreement(folder / "agreements" / f"{n:02}.pdf", rng) for n in range(1, 41)]
    for name, own in (("filled.csv", rows[:15]), ("checked.csv", rows[15:])):
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(own)


if __name__ == "__main__":
    write_agreements(Path(sys.argv[1]))
