"""Unlearning for PyTorch models: `SISA` and a retrain are exact, and the other methods are approximate."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    _ADVICE = "delible.neural needs PyTorch. In delible's source folder, run: pip install '.[torch]'"
    raise ModuleNotFoundError(_ADVICE, name="torch") from None

from delible.errors import HardlyMovedWarning, TrainingError
from delible.neural.auditing.audit import audit
from delible.neural.auditing.references import train_references
from delible.neural.backbones import features
from delible.neural.data.images import ImageFolder, ParquetImages
from delible.neural.obfuscation import obfuscate
from delible.neural.plans import UnlearningPlan
from delible.neural.resnet import ResNet18
from delible.neural.result import Result
from delible.neural.sisa.ensemble import SISA, Retraining
from delible.neural.training.evaluation import logits
from delible.neural.training.losses import EntropyRegularizedLoss
from delible.neural.training.recipe import Recipe
from delible.neural.tuning.tune import tune
from delible.neural.unlearning.unlearn import unlearn
from delible.neural.weights.files import load_weights, save_weights

__all__ = [
    "SISA",
    "EntropyRegularizedLoss",
    "HardlyMovedWarning",
    "ImageFolder",
    "ParquetImages",
    "Recipe",
    "ResNet18",
    "Result",
    "Retraining",
    "TrainingError",
    "UnlearningPlan",
    "audit",
    "features",
    "load_weights",
    "logits",
    "obfuscate",
    "save_weights",
    "train_references",
    "tune",
    "unlearn",
]
