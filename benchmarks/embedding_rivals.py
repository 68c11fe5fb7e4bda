"""Trains model2vec's classifier and SetFit for `benchmarks.serving`, in their own environment.

python -m benchmarks.embedding_rivals IMDB OUT

That environment has `setfit`, `transformers<5`, `model2vec[distill,train]` and `pandas`.
"""

import argparse
from pathlib import Path

import pandas as pd
from model2vec.distill import distill
from model2vec.train import StaticModelForClassification

from .rivals import MINILM, fit_setfit

SETFIT_ROWS, SETFIT_STEPS = 200, 2  # Its speed does not depend on how well it is trained.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    rows = pd.read_parquet(args.data / "train.parquet").sample(frac=1, random_state=42)
    texts, labels = list(rows["text"]), list(rows["label"])
    classifier = StaticModelForClassification.from_static_model(model=distill(MINILM))
    classifier.fit(texts, list(map(str, labels)), max_epochs=5)
    classifier.to_pipeline().save_pretrained(str(args.out / "model2vec"))
    setfit = fit_setfit(texts[:SETFIT_ROWS], labels[:SETFIT_ROWS], steps=SETFIT_STEPS)
    setfit.save_pretrained(args.out / "setfit")


if __name__ == "__main__":
    main()
