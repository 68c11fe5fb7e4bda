"""Makes the models, the tokenizer and the pipeline known to transformers."""

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .bags import architectures  # noqa: F401  (they register)
from .bags.modeling import HierSelectForBagClassification
from .documents.configuration import HierSelectConfig
from .documents.modeling import HierSelectForSequenceClassification
from .documents.tokenizer import HierSelectTokenizer
from .rationales import formats  # noqa: F401  (it registers its output formats)
from .rationales.pipeline import RationalePipeline

for _model in (HierSelectForSequenceClassification, HierSelectForBagClassification):
    AutoConfig.register(_model.config_class.model_type, _model.config_class)
    AutoModel.register(_model.config_class, _model)
    AutoModelForSequenceClassification.register(_model.config_class, _model)
AutoTokenizer.register(HierSelectConfig, tokenizer_class=HierSelectTokenizer)
PIPELINE_REGISTRY.register_pipeline(
    "rationale-classification",
    pipeline_class=RationalePipeline,
    pt_model=AutoModelForSequenceClassification,
    type="text",
)
