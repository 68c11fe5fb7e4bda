"""Turns a public data set, as its authors publish it, into the tables that our recipes read.

python recipes/prepare_data.py {cuad,hoc,contractnli,evidence_inference} DOWNLOAD OUT
"""

import argparse
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

Rows = Iterator[tuple[str, dict]]  # each with its split

# Nearly every contract has these, so they make poor labels.
CUAD_LEFT_OUT = {"Document Name", "Parties", "Agreement Date", "Effective Date"}
# The source spells its labels in several ways, so they are taken from its `Label Code`.
EVIDENCE_INFERENCE_LABELS = {
    -1: "significantly decreased",
    0: "no significant difference",
    1: "significantly increased",
}


def split_of(name: str) -> str:
    """70, 10 and 20 in a hundred, for a set that has no such splits."""
    tenth = zlib.crc32(name.encode()) % 10
    return "train" if tenth < 7 else "validation" if tenth == 7 else "test"


def labelled(name: str, text: str, spans: dict[str, list]) -> dict:
    evidence = [{"label": label, "spans": own} for label, own in spans.items()]
    return {"id": name, "text": text, "label": list(spans), "label_rationales": evidence}


def cuad(file: Path) -> Rows:
    """The file is in SQuAD's format. A filer's contracts are alike, so they share a split."""
    for contract in json.loads(file.read_bytes())["data"]:
        (paragraph,) = contract["paragraphs"]
        spans = defaultdict(list)
        for question in paragraph["qas"]:
            label = question["id"].rpartition("__")[2]
            for answer in [] if label in CUAD_LEFT_OUT else question["answers"]:
                start = answer["answer_start"]
                spans[label].append([start, start + len(answer["text"])])
        filer = re.sub(r"\W", "", contract["title"].split("_")[0]).lower()
        yield split_of(filer), labelled(contract["title"], paragraph["context"], spans)


def hoc(folder: Path) -> Rows:
    """A text has one sentence a line. In its labels' file, each sentence's part starts with `<`."""
    for path in sorted((folder / "text").glob("*.txt")):
        text = path.read_text("utf-8")
        parts = (folder / "labels" / path.name).read_text("utf-8").split("<")[1:]
        spans = defaultdict(list)
        for line, part in zip(re.finditer(r".+", text), parts, strict=False):
            hallmarks = {name.split("--")[0].strip() for name in part.split("AND")}
            for hallmark in sorted(hallmarks - {"", "NULL"}):
                spans[hallmark].append(list(line.span()))
        yield split_of(path.stem), labelled(path.stem, text, spans)


def contractnli(folder: Path) -> Rows:
    for split, name in {"train": "train", "validation": "dev", "test": "test"}.items():
        published = json.loads((folder / f"{name}.json").read_bytes())
        for contract in published["documents"]:
            for key, answer in contract["annotation_sets"][0]["annotations"].items():
                row = {
                    "id": f"{contract['id']}/{key}",
                    "text": contract["text"],
                    "query": published["labels"][key]["hypothesis"],
                    "label": answer["choice"],
                    "rationales": [contract["spans"][number] for number in answer["spans"]],
                }
                yield split, row


def evidence_inference(folder: Path) -> Rows:
    """Each prompt takes the commonest of its verified answers, with that answer's evidence."""
    answers = pd.read_csv(folder / "annotations_merged.csv")
    answers = answers[answers["Valid Label"].astype(bool) & (answers["Label"] != "invalid prompt")]
    prompts = pd.read_csv(folder / "prompts_merged.csv", index_col="PromptID")
    splits = {
        int(article): split
        for split in ("train", "validation", "test")
        for article in (folder / "splits" / f"{split}_article_ids.txt").read_text().split()
    }
    for number, own in answers.groupby("PromptID"):
        prompt, code = prompts.loc[number], own["Label Code"].mode()[0]
        if prompt["PMCID"] not in splits:
            continue
        text = (folder / "txt_files" / f"PMC{prompt['PMCID']}.txt").read_text("utf-8")
        places = own.loc[own["Label Code"] == code, ["Evidence Start", "Evidence End"]]
        row = {
            "id": str(number),
            "text": text,
            "query": f"With respect to {prompt['Outcome']}, what is the reported difference "
            f"between {prompt['Intervention']} and {prompt['Comparator']}?",
            "label": EVIDENCE_INFERENCE_LABELS[code],
            # Their ends are exclusive, and -1 stands for evidence that they could not place.
            "rationales": [[a, b] for a, b in places.values.tolist() if 0 <= a < b <= len(text)],
        }
        yield splits[prompt["PMCID"]], row


READERS = {reader.__name__: reader for reader in (cuad, hoc, contractnli, evidence_inference)}


def prepare(name: str, download: Path, out: Path) -> None:
    splits = defaultdict(list)
    for split, row in READERS[name](download):
        splits[split].append(row)
    if not splits:
        raise SystemExit(f"{download} holds no rows of {name}.")
    out.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        pd.DataFrame(rows).to_parquet(out / f"{split}.parquet")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=READERS)
    parser.add_argument("download", type=Path)
    parser.add_argument("out", type=Path)
    prepare(**vars(parser.parse_args()))
