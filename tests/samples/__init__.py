"""Files that each release saved, which every later one must open. They are never made again or edited.

For a release that changes a format, add a folder with `python -m tests.samples FOLDER`.
"""

from torch import nn

from delible.neural import Recipe

ALGORITHMS = {"kmeans": "KMeans", "quantized": "QuantizedKMeans", "divide": "DivideKMeans"}


def network():
    return nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3))


RECIPE = Recipe(network, 4, batch_size=8, lr=0.05)
