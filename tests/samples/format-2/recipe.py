from safetensors.torch import load_file

from tests.samples import HEAD as head
from tests.samples import RECIPE as recipe

_saved = load_file(__file__.removesuffix("recipe.py") + "points.safetensors")
data = [{"x": x, "label": y, "owner": f"u{at // 2}"} for at, (x, y) in enumerate(zip(_saved["inputs"], _saved["labels"]))]
kept, unseen = data[:30], data[30:]
