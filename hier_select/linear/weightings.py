"""The ways of weighting n-grams among which cross-validation chooses."""

from dataclasses import dataclass, replace

from ..data.tasks import Task
from .matrices import FEW_ROWS


@dataclass(frozen=True)
class Weighting:
    """The settings that scale each n-gram's feature, and the SVM's penalty.

    A feature is multiplied by powers of its IDF and of its naive Bayes log-count ratio, as in NB-
    SVM (Wang and Manning, 2012). A power of 0 turns one off.
    """

    name: str
    phrase_scale: float  # The factor for 2- and 3-grams. For single words it is 1.
    idf_power: float
    log_count_ratio_power: float
    C: float  # The SVM's inverse regularisation strength.
    repeat_weight: float = 1.0  # With 0, an n-gram counts once however often a document has it.
    dense_scale: float = 1.0  # The factor for sentence embeddings. The n-grams together have 1.
    punctuation_scale: float = 1.0  # The factor for a punctuation mark by itself.


# Topics show in rare words, and opinions in common phrases that occur mostly in one class.
WORDS = Weighting(
    "words", phrase_scale=0, idf_power=1, log_count_ratio_power=0, C=1, punctuation_scale=0
)
MIXED = Weighting("mixed", phrase_scale=0.5, idf_power=1, log_count_ratio_power=0.5, C=1)
PHRASES = Weighting(
    "phrases", phrase_scale=1, idf_power=0, log_count_ratio_power=1, C=0.5, repeat_weight=0
)
# A low C spreads a label's weight over all of its n-grams, which then find better sentences.
MULTI_LABEL = Weighting("labels", phrase_scale=0.3, idf_power=1, log_count_ratio_power=0.5, C=0.3)

# In a few documents, IDF barely tells common words from rare ones, so it is squared.
FEW_WORDS = replace(WORDS, name="few rows", idf_power=2)
# With one row for each class, nothing can be validated, and the n-grams would only be memorised.
EMBEDDINGS = replace(WORDS, name="embeddings", dense_scale=10)

ONE_ANSWER = (MIXED, WORDS, PHRASES)
DENSE_SCALES = (0.4, 1.0)


def candidates(task: Task, has_embeddings: bool, rows: int, can_validate: bool) -> list[Weighting]:
    """The weightings to try. Of equally good ones, the first is chosen."""
    weightings = [MULTI_LABEL] if task.several_labels else list(ONE_ANSWER)
    if not has_embeddings:
        return [FEW_WORDS] if rows < FEW_ROWS and not task.several_labels else weightings
    if not can_validate:
        return [EMBEDDINGS]
    return [replace(each, dense_scale=scale) for each in weightings for scale in DENSE_SCALES]
