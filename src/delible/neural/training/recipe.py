"""How a model is made from data, so that it can be made again without some of it."""

import hashlib
import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from torch import nn
from torch.utils.data import Subset

from delible.checks import check_amount, check_count
from delible.errors import InputError
from delible.messages import notify
from delible.neural.data.examples import Examples
from delible.neural.data.samples import Collate
from delible.neural.isolation import derive_seed, deterministic, seeded
from delible.neural.training.calling import check_model
from delible.neural.training.loop import Plan
from delible.neural.training.losses import EntropyRegularizedLoss, Loss, Metric, own_loss
from delible.neural.training.resumable import PathLike, ResumableRun
from delible.neural.training.states import digest_of

_BUILT: WeakSet[nn.Module] = WeakSet()


@dataclass(frozen=True)
class Recipe:
    """A way to train a model from its start.

    Parameters
    ----------
    build : function
        Returns a new model that has not seen the records, untrained or pretrained, on the device that it should train
        on. It is called under a seed.
    epochs, batch_size, lr, weight_decay
        The rate rises over the first tenth of the steps, then follows a cosine to zero.
    optimizer : "adamw", "sgd" or a function of (parameters, lr=), default="adamw"
        "sgd" has momentum 0.9. A function sets its own weight decay.
    entropy_weight : float, default=0
        The weight of an `EntropyRegularizedLoss`.
    augment : function, default=None
        Changes each training batch's inputs, on the model's device. It may use the global random generators.
    workers : int, default=0
        Processes that load samples.
    train : function of (model, dataset), default=None
        Your own loop, in place of all of the above but `build`. It runs under a seed, and trains the model in place.
    loss : function of (outputs, labels), default=None
        In place of cross-entropy. It gets the model's own output, as one tensor, and the dataset's own labels.
    metric : function of (outputs, labels), default=None
        In place of accuracy; higher is better. It gets a whole set's outputs and labels, as tensors on the CPU.
    collate : function of a list of samples, default=None
        Makes a batch, as (inputs, labels) or a dict with the labels.
    """

    build: Callable[[], nn.Module]
    epochs: int = 10
    _: KW_ONLY
    batch_size: int = 64
    lr: float = 3e-3
    weight_decay: float = 0.01
    optimizer: str | Callable[..., torch.optim.Optimizer] = "adamw"
    entropy_weight: float = 0.0
    augment: Callable[[Any], Any] | None = None
    workers: int = 0
    train: Callable[[nn.Module, Any], Any] | None = None
    loss: Loss | None = None
    metric: Metric | None = None
    collate: Collate | None = None

    def __post_init__(self) -> None:
        if isinstance(self.build, nn.Module) or not callable(self.build):
            raise InputError("build must be a function that returns a new model, such as `lambda: Net()`.")
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        check_count("workers", self.workers, 0)
        check_amount("entropy_weight", self.entropy_weight)
        if (self.train or self.loss) and self.entropy_weight:
            raise InputError("entropy_weight has no effect with train= or loss=. Use EntropyRegularizedLoss there.")
        check_functions(loss=self.loss, metric=self.metric, collate=self.collate)
        plan_of(self)

    def fit(self, dataset: Any, seed: int = 0, *, checkpoint: PathLike | None = None) -> nn.Module:
        """Train a new model, and return it in evaluation mode.

        `checkpoint` is a file that holds each epoch's state until the end, so that the same call can resume.
        """
        return self._fit(examples_of(dataset, self), seed, checkpoint)

    def _fit(self, records: Examples, seed: int, checkpoint: PathLike | None) -> nn.Module:
        check_count("seed", seed, 0)
        if not len(records):
            raise InputError("The dataset is empty.")
        with seeded(0):
            model = new_model(self, seed)
            records = records if self.train else records.fed_to(model)
            run = ResumableRun(
                model, seed, checkpoint, lambda: [describe(self), digest_of(model.state_dict()), records.digest()]
            )
            follow_repeatably(self, run, records)
        run.finish()
        return run.model.eval()


def check_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if function is not None and (not callable(function) or inspect.isclass(function)):
            raise InputError(f"{name} must be a function or an object to call, not {function!r}.")


def examples_of(dataset: Any, recipe: Recipe | None) -> Examples:
    return Examples.of(dataset, recipe.workers, recipe.collate) if recipe else Examples.of(dataset)


def new_model(recipe: Recipe, seed: int) -> nn.Module:
    started = torch.cuda.is_initialized()
    with seeded(derive_seed(seed, "build")):
        model = recipe.build()
    if torch.cuda.is_initialized() and not started:  # only now can its generator be seeded
        return new_model(recipe, seed)
    check_model(model)
    if model in _BUILT:
        raise InputError("The recipe's build returned a model that it had returned before. It must make a new one.")
    _BUILT.add(model)
    return model


def plan_of(recipe: Recipe, epochs: int | None = None) -> Plan:
    loss = recipe.loss or EntropyRegularizedLoss(recipe.entropy_weight).forward
    return Plan(
        epochs=epochs or recipe.epochs,
        lr=recipe.lr,
        objective=lambda output, batch: own_loss(loss, output, batch.labels),
        raw=recipe.loss is not None,
        optimizer=recipe.optimizer,
        weight_decay=recipe.weight_decay,
        augment=recipe.augment,
    )


class _Watched(Subset[Any]):
    """It notes whether any record was looked up, in a DataLoader's workers too."""

    def __init__(self, dataset: Any, indices: list[int]) -> None:
        self.dataset, self._indices, self.was_read = dataset, indices, torch.tensor(False).share_memory_()

    def __len__(self) -> int:
        return len(self._indices)

    @property
    def indices(self) -> list[int]:  # type: ignore[override]
        self.was_read.fill_(True)
        return self._indices


def follow_repeatably(recipe: Recipe, run: ResumableRun, records: Examples) -> None:
    """Train the run's model, which is new, so that the same call gives the same bits."""
    try:
        with deterministic(torch.get_num_threads()):
            return follow(recipe, run, records)
    except RuntimeError as error:
        operation, found, _ = str(error).partition(" does not have a deterministic implementation")
        if not found:
            raise
    notify(
        f"torch has no repeatable kernel for {operation.split()[-1]}. The model depends only on the records that it is "
        "trained on, but training it again may give other bits."
    )
    run.model, run.history = new_model(recipe, run.seed), []
    with deterministic(torch.get_num_threads(), strict=False):
        follow(recipe, run, records)


def follow(recipe: Recipe, run: ResumableRun, records: Examples) -> None:

    def own_loop() -> dict[str, Any]:
        assert recipe.train
        some = None if len(records) == len(records.dataset) else _Watched(records.dataset, records.positions.tolist())
        with torch.enable_grad():
            trained = recipe.train(run.model.train(), records.dataset if some is None else some)
        if some is not None and not some.was_read:
            raise InputError(
                "The recipe's train= did not read the dataset that it was given, so it cannot have left anyone out. "
                "It must train on its second argument."
            )
        if isinstance(trained, nn.Module) and trained is not run.model:
            run.model.load_state_dict(trained.state_dict())
        run.model.zero_grad()
        return {}

    run.step(own_loop) if recipe.train else run.train(plan_of(recipe), records, recipe.batch_size)


def describe(recipe: Recipe, code: bool = True) -> dict[str, Any]:
    """The settings as JSON. A function is given by a digest of its own source, or without `code` as True."""
    values = {field.name: getattr(recipe, field.name) for field in fields(recipe)}
    # These are listed only if set, since an ensemble's fingerprint covers the list.
    values = {name: one for name, one in values.items() if one is not None or name not in ("loss", "metric", "collate")}
    return {name: (not code or code_digest(value)) if callable(value) else value for name, value in values.items()}


def code_digest(function: Any) -> str:
    """It covers the plain values that the function closes over, but not the functions that it calls."""
    bound: list[Any] = []
    while isinstance(function, partial):
        function, bound = function.func, [*bound, *function.args, *sorted(function.keywords.items())]
    if inspect.isfunction(function):
        outer = inspect.getclosurevars(function)
        bound += [*sorted({**outer.globals, **outer.nonlocals}.items()), *(function.__defaults__ or ())]
        source = repr([function.__code__.co_code, function.__code__.co_names, _plain(function.__code__.co_consts)])
    else:
        source = (
            repr(function) + digest_of(function.state_dict())  # a loss's class weights
            if isinstance(function, nn.Module)
            else getattr(function, "__qualname__", type(function).__name__)
        )
    return hashlib.sha256((source + repr(_plain(bound))).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    return value if isinstance(value, int | float | str) else None
