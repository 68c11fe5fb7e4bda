from .commands import cross_validate as cross_validate
from .commands import train as train
from .configuration import register_architecture as register_architecture
from .estimator import BagClassifier as BagClassifier
from .modeling import BagModel as BagModel
from .modeling import Verdict as Verdict
from .reading import load_bags as load_bags
