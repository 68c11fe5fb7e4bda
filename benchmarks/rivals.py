"""What users would try in our place. Each takes texts and labels, and returns a predictor.

A label is a string or, in a multi-label task, a list of strings. All settings are fixed here.
"""

import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def _through_marks(fit: Callable, texts: list[str], labels: list) -> Callable:
    """`fit(texts, targets)` gets a 0/1 matrix if the labels are lists."""
    if not isinstance(labels[0], list):
        return fit(texts, labels)
    binarizer = MultiLabelBinarizer()
    predict = fit(texts, binarizer.fit_transform(labels))
    return lambda new: [list(names) for names in binarizer.inverse_transform(predict(new))]


def svm_pipeline(
    longest_ngram: int, several_labels: bool = False, characters: bool = False
) -> Pipeline:
    tfidf = partial(TfidfVectorizer, sublinear_tf=True, min_df=2)
    vectorizer = tfidf(ngram_range=(1, longest_ngram))
    if characters:
        vectorizer = make_union(vectorizer, tfidf(analyzer="char_wb", ngram_range=(3, 5)))
    classifier = LinearSVC(class_weight="balanced", random_state=0)
    return make_pipeline(
        vectorizer, OneVsRestClassifier(classifier) if several_labels else classifier
    )


def svm(texts: list[str], labels: list, longest_ngram: int, characters: bool = False) -> Callable:
    pipeline = svm_pipeline(longest_ngram, isinstance(labels[0], list), characters)
    return _through_marks(lambda x, y: pipeline.fit(x, y).predict, texts, labels)


def fasttext_words(text: str) -> str:
    return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))


def fit_fasttext(texts: list[str], labels: list[list[int]], loss: str):
    """Its tutorial's tuned settings: word pairs, 25 epochs, a learning rate of 0.5."""
    import fasttext

    with tempfile.TemporaryDirectory() as folder:
        lines = (
            "".join(f"__label__{number} " for number in row) + fasttext_words(text) + "\n"
            for text, row in zip(texts, labels, strict=True)
        )
        Path(folder, "train.txt").write_text("".join(lines), "utf-8")
        settings = {"lr": 0.5, "epoch": 25, "wordNgrams": 2, "dim": 50, "thread": 1, "verbose": 0}
        return fasttext.train_supervised(f"{folder}/train.txt", loss=loss, **settings)


def fasttext(texts: list[str], labels: list) -> Callable:
    several = isinstance(labels[0], list)
    lists = labels if several else [[label] for label in labels]
    names = sorted({name for row in lists for name in row})
    numbers = [[names.index(name) for name in row] for row in lists]
    model = fit_fasttext(texts, numbers, "ova" if several else "softmax")

    def predict(new: list[str]) -> list:
        choice = {"k": -1, "threshold": 0.5} if several else {"k": 1}
        found = model.predict([fasttext_words(text) for text in new], **choice)[0]
        rows = [[names[int(tag.removeprefix("__label__"))] for tag in tags] for tags in found]
        return rows if several else [row[0] for row in rows]

    return predict


def fit_setfit(texts: list[str], targets, several_labels: bool = False, steps: int = 50):
    """MiniLM, with contrastive steps of 16 pairs, and a head fitted on every row."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    strategy = "one-vs-rest" if several_labels else None
    model = SetFitModel.from_pretrained(MINILM, multi_target_strategy=strategy)
    rows = Dataset.from_dict({"text": texts, "label": list(targets)})
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, num_iterations=1, max_steps=steps, save_strategy="no", report_to="none"
        )
        Trainer(model, arguments, train_dataset=rows).train()
    return model


def setfit(texts: list[str], labels: list) -> Callable:
    def fit(texts: list[str], targets) -> Callable:
        model = fit_setfit(texts, targets, isinstance(labels[0], list))
        return partial(model.predict, as_numpy=True)

    return _through_marks(fit, texts, labels)


RIVALS = {
    "Unigram SVM": partial(svm, longest_ngram=1),
    "Bigram SVM": partial(svm, longest_ngram=2),
    "Word and character SVM": partial(svm, longest_ngram=2, characters=True),
    "fastText": fasttext,
    "SetFit": setfit,
}
