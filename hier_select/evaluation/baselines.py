"""Two baselines: the commonest answer, and a linear SVM over TF-IDF of words.

The functions import scikit-learn, which is slow, so that a review starts without it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from ..data.tasks import Task
from ..linear.solver import using_liblinear
from ..runtime.examples import Example, batches
from ..runtime.text.ignore import Hidden
from ..runtime.text.sentences import visible
from ..utils.processes import forked_map, training_workers

_WORD = r"\w\w+"  # It finds the same words as scikit-learn's default, and sooner.
_HASHES = 2**31 - 1  # Of 100,000 words, about two pairs share one.


def word_counts(
    rows: Iterable[Example], ignore: Sequence[str] = ()
) -> tuple[sparse.csr_matrix | None, np.ndarray]:
    """The word counts [rows, words] of each text with its question, and each row's question id.

    Counting fits nothing, so training rows and held-out rows can share one pass. What the
    patterns of `data.ignore` hide from the model is not counted.
    """
    from sklearn.feature_extraction.text import HashingVectorizer

    # Hashing needs no vocabulary, so several processes can count.
    counter = HashingVectorizer(
        token_pattern=_WORD, n_features=_HASHES, alternate_sign=False, norm=None, dtype=np.float32
    )
    numbers: dict[int, int] = {}
    places = []  # Each row's text id and question id.

    def distinct_texts() -> Iterator[str]:
        for row in rows:
            texts = (row.document.text, row.document.query or "")
            for text in texts:
                if hash(text) not in numbers:
                    numbers[hash(text)] = len(numbers)
                    yield visible(
                        Hidden([text], ignore).remove(0, len(text)).text if ignore else text
                    )
            places.append([numbers[hash(text)] for text in texts])

    parts = forked_map(counter.transform, batches(distinct_texts(), len), training_workers())
    hashed = sparse.vstack(list(parts), format="csr")
    words, columns = np.unique(hashed.indices, return_inverse=True)
    counts = sparse.csr_matrix((hashed.data, columns, hashed.indptr), (len(numbers), len(words)))
    texts, questions = np.array(places).T
    return counts[texts] + counts[questions] if len(words) else None, questions


def majority_scores(task: Task, targets: np.ndarray, rows: int) -> np.ndarray:
    """Scores for `task.decide` that give every row the mean, or the commonest label."""
    if not task.has_classes:
        return np.full((rows, 1), targets.mean())
    shares = task.marks(targets).mean(0)
    chosen = (shares > 0.5) | (np.arange(len(shares)) == shares.argmax())
    return np.tile(np.where(chosen, 1.0, -1.0), (rows, 1))


def majority_by_question(
    task: Task, targets: np.ndarray, questions: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """`majority_scores` for each `asked` question, from the training rows with that question."""
    scores = majority_scores(task, targets, len(asked))
    for question in np.intersect1d(questions, asked):
        scores[asked == question] = majority_scores(task, targets[questions == question], 1)
    return scores


def _two_class_scores(
    train: sparse.csr_matrix, held_out: sparse.csr_matrix, marks: np.ndarray
) -> np.ndarray:
    from sklearn.svm import LinearSVC

    if marks.min() == marks.max():
        return np.full(held_out.shape[0], 1.0 if marks[0] else -1.0)
    # The default tolerance takes several times as long, for nearly the same answers.
    svm = LinearSVC(class_weight="balanced", tol=0.1, random_state=0).fit(train, marks)
    return np.asarray(svm.decision_function(held_out))


def svm_scores(
    task: Task, train: sparse.csr_matrix, targets: np.ndarray, held_out: sparse.csr_matrix
) -> np.ndarray:
    """A TF-IDF SVM's scores for `task.decide`, from word counts.

    It equals `TfidfVectorizer(sublinear_tf=True, min_df=2)` under a balanced `LinearSVC`.
    """
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.svm import LinearSVC, LinearSVR

    common = np.flatnonzero(np.bincount(train.indices, minlength=train.shape[1]) >= 2)
    if not len(common) or len(np.unique(targets, axis=0)) < 2:
        return majority_scores(task, targets, held_out.shape[0])
    tfidf = TfidfTransformer(sublinear_tf=True).fit(train[:, common])
    train, held_out = (sparse.csr_matrix(tfidf.transform(x[:, common])) for x in (train, held_out))
    with using_liblinear():
        if not task.has_classes:
            mean, scale = task.target_scaling(targets)
            svr = LinearSVR(random_state=0).fit(train, (targets - mean) / scale)
            return np.asarray(svr.predict(held_out)[:, None] * scale + mean)
        if task.several_labels:
            fit = partial(_two_class_scores, train.astype(np.float64), held_out)
            return np.stack(list(forked_map(fit, targets.T, training_workers())), axis=1)
        svm = LinearSVC(class_weight="balanced", random_state=0).fit(train, targets)
    return task.marks(svm.predict(held_out)).astype(float)
