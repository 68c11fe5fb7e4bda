"""Chooses the engine of an n-gram model, for the library and for an export."""

from collections.abc import Sequence

from .cascade_engine import CascadeEngine
from .decisions import Decision
from .engine import ModelInfo, Network
from .ngram_engine import LinearArrays, NgramEngine
from .ngrams import Subwords
from .question_engine import QuestionEngine
from .shortlist_engine import ShortlistEngine


def linear_engine(
    info: ModelInfo,
    task: Decision,
    weights: LinearArrays,
    subwords: Subwords | None,
    network: Network | None,
    windows: Sequence[int] | None,
) -> NgramEngine | QuestionEngine:
    """Build the engine for an n-gram model. Only a model with a reader has `windows`."""
    arguments = (info, task, weights, subwords, network)
    if info.query_column:
        return QuestionEngine(*arguments)
    if windows:
        return CascadeEngine(*arguments, windows=windows)
    return ShortlistEngine(*arguments) if info.shortlist else NgramEngine(*arguments)
