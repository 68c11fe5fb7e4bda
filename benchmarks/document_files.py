"""How completely Word files are read, and how fast PDFs are.

The data folder holds uk_docx, where each Word file has a reference XML file beside it, and
cuad_pdf. Speed is in CPU time, so that other work on the machine matters little.
"""

import argparse
import re
import time
from collections import Counter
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
    data = parser.parse_args().data
    word_recall(data / "uk_docx")
    pdf_speed(data / "cuad_pdf")


if __name__ == "__main__":
    main()
