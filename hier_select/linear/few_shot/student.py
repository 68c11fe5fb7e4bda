"""Fits weights to a teacher's probabilities: a distilled model, or a saved model's new labels.

A saved model's own weights never change, which is why its old rows are not needed.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ...runtime.ngram_engine import NgramWeights
from ...runtime.ngrams import PADDING_KEY
from ..features import top_k_averager
from ..matrices import Matrices
from .features import FeatureSpace, Linear
from .inputs import Tokenised
from .one_class import centred
from .solver import fit_correction, logistic
from .teacher import Teacher

DISTILLATION_C = 10.0  # The usual range for logistic regression on features of norm 1.
NEW_LABEL_C = 30.0  # On held-out training rows of AG News, 10 found fewer rows, and 100 no more.
# A new word barely counts in a sentence's norm, so that the old labels' votes stay as they were.
_NEW_WORD_SCALE = 1e-3


def widened(saved: NgramWeights, new_keys: np.ndarray) -> NgramWeights:
    """The same model, over its own n-grams and these."""
    keys = np.union1d(saved.keys, new_keys)
    own = keys.searchsorted(saved.keys)
    scales = np.where(keys == PADDING_KEY, 0, _NEW_WORD_SCALE).astype(np.float32)
    weights = np.zeros((len(keys), len(saved.bias)), np.float32)
    scales[own], weights[own] = saved.scales, saved.weights
    return replace(saved, keys=keys, scales=scales, weights=weights)


def extension_space(saved: NgramWeights, corpus: Matrices, idf: np.ndarray) -> FeatureSpace:
    """The saved model's normalisation, with features of about norm 1 for the words of `corpus`."""
    # A few rows say little about how rare a word is. The saved scales know more, and a word that
    # the saved model lacks is among the rarest.
    rarity = np.where(saved.scales > _NEW_WORD_SCALE, saved.scales, saved.scales.max())
    idf = idf * rarity * (corpus.document_counts > 0)
    ngrams = FeatureSpace(saved, idf).documents(corpus).ngrams
    size = np.sqrt(np.square(ngrams.data).sum() / ngrams.shape[0])
    return FeatureSpace(saved, idf / np.float32(size or 1))


def _with_new_labels(old: NgramWeights, new: NgramWeights) -> NgramWeights:
    return replace(
        old,
        weights=np.hstack([old.weights, new.weights]),
        dense_weights=np.hstack([old.dense_weights, new.dense_weights]),
        bias=np.hstack([old.bias, new.bias]),
        document_bias=np.hstack([old.document_bias, new.document_bias]),
    )


@dataclass(frozen=True)
class Student:
    teacher: Teacher
    corpus: Matrices  # The teacher's rows, under the student's tokenizer.
    space: FeatureSpace  # With a saved model, its `base` is that model.
    teacher_sentences: np.ndarray  # For each sentence, the teacher's one in which it starts.

    @classmethod
    def of(cls, teacher: Teacher, tokens: Tokenised) -> "Student":
        keys, saved, base = tokens.word_keys(teacher.names.shape[1]), tokens.start.saved, None
        if saved:
            assert isinstance(saved.weights, NgramWeights)
            base = widened(saved.weights, keys)
            keys = base.keys
        shares_encoder = tokens is teacher.tokens
        embeddings = teacher.corpus.embeddings if shares_encoder else tokens.embeddings()
        corpus = tokens.matrices(keys, embeddings)
        space = FeatureSpace.of(corpus, keys, teacher.per_label)
        if base:
            space = extension_space(base, corpus, space.idf)
        # Tokenizers cut an overlong sentence at different places.
        places = teacher.tokens.places.searchsorted(tokens.places, side="right") - 1
        return cls(teacher, corpus, space, places)

    def _old_labels(self) -> int:
        return len(self.space.base.bias)

    def _one_class(self, kept: np.ndarray, targets: np.ndarray) -> Linear:
        corpus, old, guide = self.corpus.take(kept), self._old_labels(), None
        if old:
            old_logits = self.space.base.document_margins(corpus.for_runtime())
            # The saved model says which old label suits a row, and nothing about the new ones.
            guide = np.zeros((len(old_logits), targets.shape[1]), np.float32)
            guide[:, :old] = old_logits - old_logits.max(axis=1, keepdims=True)
        taught = self.teacher.fit(kept, targets, guide)
        logits = taught.document_margins(self.teacher.corpus.take(kept).for_runtime())
        probabilities = softmax(logits if guide is None else logits + guide, axis=1)
        probabilities[: len(targets)] = targets
        rows, loss = self.space.documents(corpus), logistic(probabilities[:, old:])
        if not old:
            return centred(fit_correction(rows, np.zeros_like(logits), loss, DISTILLATION_C, 1.0))
        # Under a softmax, a new label's log-odds are its logit less the old logits' logsumexp.
        usual = self.space.base.document_bias.mean()
        offsets = np.tile(usual - logsumexp(old_logits, axis=1)[:, None], logits.shape[1] - old)
        # No bias is fitted, since it would take every doubtful row from the old labels.
        return fit_correction(rows, offsets, loss, NEW_LABEL_C).scaled(1, usual)

    def _several_labels(self, kept: np.ndarray, targets: np.ndarray) -> Linear:
        teacher, old = self.teacher, self._old_labels()
        taught, corpus = teacher.fit(kept, targets), self.corpus.take(kept)
        votes = taught.sentence_margins(teacher.corpus.for_runtime()) + taught.bias
        votes = votes[self.teacher_sentences[np.repeat(kept, self.corpus.lengths)], old:]
        sentences, loss = self.space.sentences(corpus), logistic(expit(votes))
        linear = fit_correction(sentences, np.zeros_like(votes), loss, DISTILLATION_C, 1.0)

        def mean_logits(votes: np.ndarray) -> np.ndarray:
            averagers = (top_k_averager(own, corpus.lengths, teacher.k) for own in votes.T)
            return np.array([(a @ own).mean() for a, own in zip(averagers, votes.T, strict=True)])

        # The penalty lowers the best sentences most, and those decide whether a label is given.
        return linear.scaled(1, mean_logits(votes) - mean_logits(sentences.margins(linear)))

    def fit(self, kept: np.ndarray, targets: np.ndarray) -> NgramWeights:
        """As `Teacher.fit`."""
        fit = self._several_labels if self.teacher.per_label else self._one_class
        weights = self.space.weights(fit(kept, targets))
        return _with_new_labels(self.space.base, weights) if self._old_labels() else weights
