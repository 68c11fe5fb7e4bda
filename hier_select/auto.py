"""Registers the models, the tokenizer and the pipeline with transformers' Auto classes."""

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .bags import architectures  # noqa: F401  (they register)
from .bags.modeling import HierSelectForBagClassification
from .neural.configuration import HierSelectConfig
from .neural.modeling import HierSelectForSequenceClassification
from .neural.pipeline import TASK, RationalePipeline
from .neural.tokenizer import HierSelectTokenizer

for _model in (HierSelectForSequenceClassification, HierSelectForBagClassification):
    AutoConfig.register(_model.config_class.model_type, _model.config_class)
    AutoModel.register(_model.config_class, _model)
    AutoModelForSequenceClassification.register(_model.config_class, _model)
AutoTokenizer.register(HierSelectConfig, tokenizer_class=HierSelectTokenizer)
PIPELINE_REGISTRY.register_pipeline(
    TASK,
    pipeline_class=RationalePipeline,
    pt_model=AutoModelForSequenceClassification,
    type="text",
)
