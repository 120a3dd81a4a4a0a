"""A recipe and its data, from the handwritten digits that scikit-learn ships. A record's id is its position."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset

from delible.neural import Recipe


def build():
    return nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))


def backbone():
    """Random filters, in place of a pretrained network."""
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU())


recipe = Recipe(build, epochs=50)
quick = Recipe(build, epochs=10)

_digits = load_digits()
_order = torch.randperm(len(_digits.target), generator=torch.Generator().manual_seed(0))
_images, _labels = torch.tensor(_digits.data / 16).float()[_order], torch.tensor(_digits.target)[_order]

train = TensorDataset(_images[:1200], _labels[:1200])
holdout = TensorDataset(_images[1200:], _labels[1200:])

# The same records with made-up ids, ten for each writer, as a folder with a register needs.
by_writer = TensorDataset(*train.tensors)
by_writer.ids = [f"W{number // 10}" for number in range(len(train))]
