"""The two learners of a few-shot fit: a teacher that reads the names, and its student.

The teacher is the result, unless the model is to have no sentence encoder, or is a saved one that
gains labels. A saved model's own weights never change, which is why its old rows are not needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ...runtime.ngram_engine import NgramWeights
from ...storage.config import NgramConfig
from ..features import top_k_averager
from ..matrices import Matrices
from ..preparation import usual_k
from ..tokens import TrainingTokens
from .features import (
    Descriptions,
    FeatureSpace,
    Linear,
    description_keys,
    extension_space,
    widened,
    word_keys,
)
from .one_class import DOCUMENT_WORDS_NORM, fit_one_class
from .several_labels import fit_several_labels
from .shortlist import listed_sentences, with_related_words
from .solver import fit_correction, logistic

DISTILLATION_C = 10.0  # The usual range for logistic regression on features of norm 1.
NEW_LABEL_C = 30.0  # On held-out training rows of AG News, 10 found fewer rows, and 100 no more.


def deciding_k(config: NgramConfig) -> float:
    """How many sentences' mean vote decides whether a label is given."""
    return 1 if config.label_rule == "best" else usual_k(config)


def with_guide_scale(weights: NgramWeights, scale: float) -> NgramWeights:
    """Return the weights whose logits, under this `guide_scale`, follow these document margins."""
    return replace(weights, bias=scale * weights.document_bias).rescaled(1 / scale)


@dataclass(frozen=True)
class Teacher:
    """Fits a model that has the sentence encoder. It holds what all fits to these rows share."""

    tokens: TrainingTokens
    corpus: Matrices
    space: FeatureSpace
    names: Descriptions
    per_label: bool
    k: float
    known: np.ndarray  # [labelled rows, labels]: whether the label was answered

    @classmethod
    def of(
        cls,
        tokens: TrainingTokens,
        descriptions: Sequence[str],
        config: NgramConfig,
        known: np.ndarray,
    ) -> "Teacher":
        keys, per_label = word_keys(tokens, len(descriptions)), config.per_label
        keys = np.union1d(keys, description_keys(descriptions, tokens))
        assert tokens.start.embedder is not None
        shape = (len(tokens.sentence_lengths), tokens.start.embedder.width)
        is_whole = bool(tokens.start.saved) or not config.shortlist
        corpus = tokens.matrices(keys, tokens.embeddings() if is_whole else np.zeros(shape, "f4"))
        space = FeatureSpace.of(corpus, keys, per_label)
        if not per_label:
            space = replace(space, idf=space.idf * np.float32(DOCUMENT_WORDS_NORM))
        names = Descriptions.of(descriptions, tokens, space)
        if config.shortlist and not is_whole:
            names = with_related_words(names, tokens, corpus, space)
            listed = listed_sentences(names, corpus, space, config.shortlist)
            vectors = tokens.embeddings(np.flatnonzero(listed))
            # At the centre, an embedding adds nothing to its sentence's vote.
            centre = vectors.mean(axis=0)
            corpus.embeddings[:], corpus.embeddings[listed] = centre, vectors
            space = replace(space, base=replace(space.base, dense_centre=centre))
        return cls(tokens, corpus, space, names, per_label, deciding_k(config), known)

    def fit(
        self, kept: np.ndarray, targets: np.ndarray, guide: np.ndarray | float = 0.0
    ) -> NgramWeights:
        """Fit to the rows of the mask `kept`. `targets` are those of its labelled rows."""
        inputs = (self.space, self.corpus.take(kept), self.names)
        if not self.per_label:
            return fit_one_class(*inputs, targets, guide)
        signs = np.where(targets, 1, -1) * self.known[kept[: len(self.known)]]
        return self.space.weights(fit_several_labels(*inputs, signs, self.k))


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
    """Fits a model of words, or a saved model's new labels, to a teacher's probabilities."""

    teacher: Teacher
    corpus: Matrices  # The teacher's rows, under the student's tokenizer.
    space: FeatureSpace  # With a saved model, its `base` is that model.
    teacher_sentences: np.ndarray  # For each sentence, the teacher's one in which it starts.
    guide_scale: float  # A saved model's logits follow this multiple of its document margins.

    @classmethod
    def of(cls, teacher: Teacher, tokens: TrainingTokens, config: NgramConfig) -> "Student":
        keys, saved, base = word_keys(tokens, teacher.known.shape[1]), tokens.start.saved, None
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
        return cls(teacher, corpus, space, places, config.guide_scale or 1.0)

    def _old_labels(self) -> int:
        return len(self.space.base.bias)

    def _one_class(self, kept: np.ndarray, targets: np.ndarray) -> Linear:
        corpus, old = self.corpus.take(kept), self._old_labels()
        guide = np.zeros((len(corpus.lengths), targets.shape[1]), np.float32)
        if old:
            old_logits = self.guide_scale * self.space.base.document_margins(corpus.for_runtime())
            # The saved model says which old label suits a row, and nothing about the new ones.
            guide[:, :old] = old_logits - old_logits.max(axis=1, keepdims=True)
        taught = self.teacher.fit(kept, targets, guide)
        logits = taught.document_margins(self.teacher.corpus.take(kept).for_runtime())
        probabilities = softmax(logits + guide, axis=1)
        probabilities[: len(targets)] = targets
        rows, loss = self.space.documents(corpus), logistic(probabilities[:, old:])
        if not old:
            return fit_correction(rows, np.zeros_like(logits), loss, DISTILLATION_C, 1.0).centred()
        # Under a softmax, a new label's log-odds are its logit less the old logits' logsumexp.
        usual = self.guide_scale * self.space.base.document_bias.mean()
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
        """Fit to the rows of the mask `kept`. `targets` are those of its labelled rows."""
        fit = self._several_labels if self.teacher.per_label else self._one_class
        weights = with_guide_scale(self.space.weights(fit(kept, targets)), self.guide_scale)
        return _with_new_labels(self.space.base, weights) if self._old_labels() else weights
