"""Writes generated PDF contracts for docs/values.md. Their accuracy means nothing.

python examples/generate_contracts.py FOLDER
"""

import csv
import ctypes
import random
import sys
import textwrap
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

QUESTIONS = {
    "May the Customer end the agreement early?": {
        "yes": [
            "The Customer may terminate this Agreement on {days} days' written notice.",
            "Either party may terminate for convenience by giving {days} days' notice.",
        ],
        "no": [
            "The Customer shall not terminate this Agreement before the Term expires.",
            "Neither party has a right to terminate for convenience.",
        ],
    },
    "Is the Supplier's liability capped?": {
        "yes": [
            "The Supplier's total liability shall not exceed {sum} euros.",
            "Liability is limited to the fees paid in the last {days} days.",
        ],
        "no": [
            "The Supplier's liability under this Agreement is unlimited.",
            "Nothing in this Agreement limits the liability of the Supplier.",
        ],
    },
}
OTHER_CLAUSES = [
    "Invoices are due within {days} days of receipt.",
    "The yearly fee is {sum} euros.",
    "Notices must be in writing.",
    "The Supplier shall keep the Customer's data confidential.",
    "The Supplier shall hold insurance of {sum} euros.",
    "Faults shall be repaired within {days} days.",
    "This Agreement is the whole agreement between the parties.",
]


def write_pdf(path: Path, clauses: list[str]) -> None:
    """Writes four numbered clauses on each page, above a page number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with pypdfium2.PdfDocument.new() as pdf:
        for first in range(0, len(clauses), 4):
            page, lines = pdf.new_page(595, 842), []
            for number, clause in enumerate(clauses[first : first + 4], first + 1):
                lines += [*textwrap.wrap(f"{number}. {clause}", 60), ""]
            placed = [(760 - 16 * row, line) for row, line in enumerate(lines) if line]
            for y, line in [*placed, (40, f"Page {len(pdf)}")]:
                text = raw.FPDFPageObj_NewTextObj(pdf, b"Helvetica", 12)
                buffer = ctypes.create_string_buffer(f"{line}\0".encode("utf-16-le"))
                raw.FPDFText_SetText(text, ctypes.cast(buffer, raw.FPDF_WIDESTRING))
                raw.FPDFPageObj_Transform(text, 1, 0, 0, 1, 72, y)
                raw.FPDFPage_InsertObject(page, text)
            page.gen_content()
        pdf.save(path)


def write_contract(path: Path, rng: random.Random) -> list[list[str]]:
    """Returns a row for each question: the file's path, the question, its answer and its clause."""

    def clause(pattern: str) -> str:
        return pattern.format(days=rng.randrange(10, 91), sum=f"{rng.randrange(5, 500)},000")

    clauses, rows = [clause(pattern) for pattern in rng.sample(OTHER_CLAUSES, 5)], []
    for question, patterns in QUESTIONS.items():
        answer = rng.choice([*patterns, "not mentioned"])
        own = [clause(rng.choice(patterns[answer]))] if answer in patterns else []
        clauses += own
        rows.append([f"{path.parent.name}/{path.name}", question, answer, "".join(own)])
    rng.shuffle(clauses)
    write_pdf(path, clauses)
    return rows


def write_contracts(folder: Path) -> None:
    rng, rows = random.Random(0), [["contract", "question", "answer", "clause"]]
    for number in range(60):
        rows += write_contract(folder / "reviewed" / f"contract-{number}.pdf", rng)
    for number in range(60, 65):
        write_contract(folder / "incoming" / f"contract-{number}.pdf", rng)
    with (folder / "reviewed.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    write_contracts(Path(sys.argv[1]))
