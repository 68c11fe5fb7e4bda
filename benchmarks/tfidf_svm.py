"""The classical baseline: TF-IDF of words and word pairs under a linear SVM, untuned."""

import argparse
import json

import numpy as np

from hier_select.documents.data.source import Source
from hier_select.rationales.scoring import independent_classifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    for corpus in parser.parse_args().corpora:
        train, test = (
            list(Source(corpus).examples(split, labelled=True)) for split in ("train", "test")
        )
        guesses = independent_classifier(train).predict(
            [row.document.text.replace("<br />", " ") for row in test]
        )
        errors = guesses.astype(int) - [row.label for row in test]
        print(
            json.dumps(
                {"corpus": corpus, "accuracy": np.mean(errors == 0), "mse": np.mean(errors**2)}
            )
        )


if __name__ == "__main__":
    main()
