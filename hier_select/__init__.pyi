from . import bags as bags
from . import nn as nn
from .api import evaluate as evaluate
from .api import predict as predict
from .data.files import read_document as read_document
from .estimator import DocumentClassifier as DocumentClassifier
from .llm.command import label as label
from .model import Model as Model
from .model import load as load
from .neural.encoders import WordEncoder as WordEncoder
from .neural.encoders import register_encoder as register_encoder
from .nn import register_pooling as register_pooling
from .output.writers import Writer as Writer
from .output.writers import register_format as register_format
from .training.cross_validation import cross_validate as cross_validate
from .training.train import new_model as new_model
from .training.train import train as train
from .utils.errors import InputError as InputError

RATIONALE_METRIC: str
__version__: str
