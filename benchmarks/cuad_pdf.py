"""A CUAD model on the original PDFs of its test split: accuracy, pages, speed and fragments.

    hier-select train recipes/cuad/supervised.yaml
    python -m benchmarks.cuad_pdf out/cuad-supervised DATA_FOLDER

The data folder contains cuad, with the clean text, and cuad_pdf, whose test.csv has each file's
`id`. Pages are checked against Poppler's pdftotext, which shares no code with our reader.
With `--printed N`, the N shortest contracts are also printed to pictures and read with OCR.
"""

import argparse
import random
import subprocess
import time
import unicodedata
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet
import pypdfium2

import hier_select
from hier_select.output.evidence import cited, evidence_by_label

OPENING = 40  # The letters and digits of a sentence that must be on its page.
CONTEXT = 70  # The characters that are printed on each side of a sampled clause.


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def micro_f1(records: list, truth: dict[str, set[str]]) -> float:
    pairs = [(set(record["label"] or []), truth[record["id"]]) for record in records]
    return 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def check_pages(records: list) -> None:
    found = total = continued = 0
    for record in records:
        file = record.example.file
        text = subprocess.check_output(["pdftotext", "-raw", file.path, "-"], text=True)
        pages = list(map(letters, text.split("\f")))
        for entry in record["rationale"]:
            total += 1
            found += letters(entry["text"])[:OPENING] in pages[entry["page"] - 1]
            continued += file.page_of(entry["end"] - 1) > entry["page"]
    print(f"Sentences that start on the page they name: {found / total:.2%} ({found} of {total})")
    print(f"Sentences that continue on a later page: {continued / total:.2%}")


def print_sample(records: list, count: int, seed: int) -> None:
    """Prints clauses with their context, so that a reader can count the unmarked fragments."""
    clauses = [(r, e) for r in records for own in evidence_by_label(r).values() for e in own]
    marked = sum(bool(entry["fragment"]) for _, entry in clauses)
    print(f"Clauses marked as fragments: {marked / len(clauses):.1%} of {len(clauses)}")
    for number, (record, entry) in enumerate(random.Random(seed).sample(clauses, count), 1):
        before = record.text[max(entry["start"] - CONTEXT, 0) : entry["start"]]
        after = record.text[entry["end"] : entry["end"] + CONTEXT]
        print(f"\n{number}. {before!r}\n{cited(record, entry, entry['text'])!r}\n{after!r}")


def compare_printed(model: object, records: list, truth: dict[str, set[str]], count: int) -> None:
    """Prints the shortest contracts to grey 200 dpi TIFF files, and scores both versions."""
    originals = sorted(records, key=lambda record: len(record.example.file.page_starts))[:count]
    with TemporaryDirectory() as folder:
        rows = [{"id": r["id"], "file": f"{folder}/{n}.tif"} for n, r in enumerate(originals)]
        for row, record in zip(rows, originals, strict=True):
            pdf = pypdfium2.PdfDocument(record.example.file.path)
            first, *rest = (page.render(200 / 72, grayscale=True).to_pil() for page in pdf)
            first.save(row["file"], save_all=True, append_images=rest, dpi=(200, 200))
        printed = hier_select.predict(model, rows, file_column="file")
    pages = sum(len(record["ocr_pages"]) for record in printed)
    print(f"Micro F1 on the {count} shortest PDFs: {micro_f1(originals, truth):.2%}")
    print(f"The same on their {pages} pages as pictures: {micro_f1(printed, truth):.2%}")
    pairs = [(set(a["label"]), set(b["label"])) for a, b in zip(originals, printed, strict=True)]
    found, changed = sum(len(a) for a, _ in pairs), sum(len(a ^ b) for a, b in pairs)
    print(f"Labels found in the PDFs: {found}. Labels that differ in the pictures: {changed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--clauses", type=int, default=50, help="how many to print")
    parser.add_argument("--seed", type=int, default=0, help="of the printed sample")
    parser.add_argument("--printed", type=int, default=0, help="contracts to read with OCR")
    args = parser.parse_args()
    model, table = hier_select.load(args.model), args.data / "cuad/test.parquet"
    rows = pyarrow.parquet.read_table(table, columns=["id", "label"]).to_pylist()
    truth = {row["id"]: set(row["label"]) for row in rows}
    print(f"Micro F1 on the clean text: {micro_f1(hier_select.predict(model, table), truth):.2%}")

    start = time.process_time()
    records = hier_select.predict(model, args.data / "cuad_pdf/test.csv", file_column="file")
    seconds = time.process_time() - start
    pages = sum(len(record.example.file.page_starts) for record in records)
    print(f"Micro F1 on the PDFs: {micro_f1(records, truth):.2%}")
    print(f"Files with a warning: {sum(bool(r['warning']) for r in records)} of {len(records)}")
    print(f"From file to record: {pages / seconds:.0f} pages a second, on {pages:,} pages")
    check_pages([record for record in records if record["label"] is not None])
    if args.printed:
        compare_printed(model, records, truth, args.printed)
    print_sample(records, args.clauses, args.seed)


if __name__ == "__main__":
    main()
