"""The three algorithms by name."""

from delible.cluster.divide import Tree
from delible.cluster.lloyd import LloydRun
from delible.cluster.quantized import QuantizedRun
from delible.cluster.run import BestRun, Clustering
from delible.cluster.settings import Settings

#: The layout of memos. They are a cache: under another version, fit again from the records.
MEMO_VERSION = 1


def new_clustering(settings: Settings, width: int) -> Clustering:
    if settings.algorithm == "divide":
        return Tree(settings, width)
    return BestRun(QuantizedRun if settings.algorithm == "quantized" else LloydRun, settings, width)
