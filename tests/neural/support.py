"""Small data and networks."""

import functools

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset

from delible.neural import Recipe
from delible.neural.training.states import digest_of

torch.set_num_threads(1)  # the networks are tiny, and the tests run side by side

APPROXIMATE = ["finetune", "neggrad", "scrub", "salun", "ssd", "shrink", "obfuscate"]


def points(count=97, seed=0):
    """Three classes, in six dimensions."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(3, (count,), generator=generator)
    return TensorDataset(2 * torch.eye(3, 6)[labels] + 0.7 * torch.randn(count, 6, generator=generator), labels)


def small():
    return nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 3))


def jitter(inputs):
    return inputs + 0.1 * torch.randn_like(inputs)


SMALL = Recipe(small, 6, batch_size=16, lr=0.02, augment=jitter)


def wide():
    return nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))


WIDE = Recipe(wide, 100)


def digits(wrong=0, count=1200):
    """A training set whose first `wrong` labels are wrong, and a test set."""
    generator, bunch = torch.Generator().manual_seed(0), load_digits()
    order = torch.randperm(len(bunch.target), generator=generator)
    images, labels = torch.tensor(bunch.data / 16).float()[order], torch.tensor(bunch.target)[order]
    labels[:wrong] = (labels[:wrong] + torch.randint(1, 10, (wrong,), generator=generator)) % 10
    return TensorDataset(images[:count], labels[:count]), TensorDataset(images[1200:], labels[1200:])


@functools.cache
def planted():
    """A network that has memorised 20 wrong labels. Tests share it, which is safe if nothing changes its input."""
    train, test = digits(20)
    return WIDE.fit(train), train, test


def digest(model):
    return digest_of(model.state_dict())


class Killed(BaseException):
    pass


class Mortal:
    """An augmentation that changes nothing, and kills the run at a given call."""

    def __init__(self):
        self.calls, self.fatal = 0, None

    def __call__(self, inputs):
        self.calls += 1
        if self.calls == self.fatal:
            raise Killed
        return inputs
