"""How completely Word files and scans are read, and how fast PDFs are.

The data folder holds uk_docx, where each Word file has a reference XML file beside it, scans,
where a PDF has its true text beside it, and cuad_pdf. Speed is in CPU time, so that other work on
the machine matters little.
"""

import argparse
import re
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from lxml import etree

from hier_select.data.files import read_document

# Akoma Ntoso elements that can start or end within a word. Every other element separates words.
INLINE = ("span", "b", "i", "u", "sup", "sub", "a", "ref", "date", "docDate", "party", "judge")


def words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.lower()))


def reference_words(path: Path) -> Counter[str]:
    """The words and numbers of the reference, without its metadata and style sheet."""
    root = etree.parse(path).getroot()
    etree.strip_elements(root, "{*}meta", with_tail=False)
    etree.strip_tags(root, *(f"{{*}}{name}" for name in INLINE))
    return words(" ".join(root.itertext()))


def word_recall(folder: Path) -> None:
    """A word that the reference has three times must be read three times."""
    found = total = read = 0
    shares = {}
    for path in sorted(folder.rglob("*.docx")):
        expected, got = reference_words(path.with_suffix(".xml")), words(read_document(path).text)
        common = (expected & got).total()
        found, total, read = found + common, total + expected.total(), read + got.total()
        shares[path.name] = common / expected.total()
    worst = min(shares, key=shares.__getitem__)
    print(f"uk_docx: {found / total:.2%} of {total:,} reference words in {len(shares)} files")
    print(f"  lowest share: {shares[worst]:.2%} in {worst}")
    print(f"  words read that the reference also has: {found / read:.2%}")


def pairs_in_order(text: str, truth: str) -> float:
    """The share of the true text's neighbouring words that are neighbours in `text` too."""

    def pairs(source: str) -> Counter[tuple[str, str]]:
        joined = re.sub(r"(?<=\w)-\s*", "", source.lower())  # A line may break at a hyphen.
        return Counter(pairwise(re.findall(r"\w+", joined)))

    return (pairs(text) & pairs(truth)).total() / pairs(truth).total()


def scan_accuracy(folder: Path) -> None:
    for path in sorted(folder.glob("*.pdf")):
        own = path.with_suffix(".txt")  # Two files are versions of linn.pdf.
        truth = (own if own.exists() else folder / "linn.txt").read_text("utf-8")
        share = pairs_in_order(read_document(path).text, truth)
        print(f"{path.name}: {share:.1%} of the word pairs in order")


def pdf_speed(folder: Path) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".pdf")
    read_document(paths[0])  # Imports are not timed.
    start = time.process_time()
    pages = sum(len(read_document(path).page_starts) for path in paths)
    seconds = time.process_time() - start
    print(f"cuad_pdf: {pages / seconds:.0f} pages a second, {pages:,} pages in {len(paths)} files")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    measures = {"uk_docx": word_recall, "scans": scan_accuracy, "cuad_pdf": pdf_speed}
    parser.add_argument("--only", choices=measures)
    args = parser.parse_args()
    for name in [args.only] if args.only else measures:
        measures[name](args.data / name)


if __name__ == "__main__":
    main()
