"""Builds the models in which n-grams select sentences, and a fine-tuned encoder reads them."""

from ...data.corpus import Corpus
from ...data.tasks import Task
from ...data.token_rows import token_rows
from ...linear import questions
from ...linear.preparation import Start
from ...model import Model
from ...neural.encoders.loading import load_backbone, load_tokenizer, special_token_config
from ...neural.ngram_conversion import to_torch
from ...recipe import Recipe
from ..frozen_reader import fit_frozen_reader
from .factory import Built


def build_reader(recipe: Recipe, task: Task, rows: Corpus, parent: Model | None) -> Built:
    """Build a reader for fine-tuning, which starts from the frozen reader's head."""
    frozen, _, selections = fit_frozen_reader(recipe, task, rows, parent)
    model, tokenizer = to_torch(frozen)
    return Built(model.cpu(), tokenizer, reader_rows=selections)  # The other ranks get a copy.


def build_question_reader(recipe: Recipe, task: Task, rows: Corpus, parent: Model | None) -> Built:
    """Fit the n-grams for questions, and add the reader, which is not yet fine-tuned."""
    name = str(recipe.model.reader)
    reader, weights = load_backbone(name)
    # The question and the sentence share the reader's window.
    encoder = load_tokenizer(name, reader, recipe.data.text_options(), parts=2)
    keys = {"reader": reader, **special_token_config(encoder)}
    ngrams, folds = questions.train(recipe, task, rows, Start(encoder, keys))
    model, tokenizer = to_torch(ngrams)
    model.reader.backbone.model.load_state_dict(weights)
    assert folds.sentence_scores is not None
    tokens = token_rows(rows, task, tokenizer.text_encoder)
    shortlists = questions.shortlisted(tokens, folds.sentence_scores, recipe.model.shortlist)
    return Built(model, tokenizer, reader_rows=shortlists)
