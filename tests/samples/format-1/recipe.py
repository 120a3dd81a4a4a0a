from safetensors.torch import load_file
from torch.utils.data import TensorDataset

from tests.samples import RECIPE as recipe

_saved = load_file(__file__.removesuffix("recipe.py") + "points.safetensors")
data = TensorDataset(_saved["inputs"], _saved["labels"])
