"""Approximate: move the weights back towards the recipe's start, then repair as the recipe trains.

Shrinking towards zero would wash out a pretrained model's knowledge too. This washes out only what was learned since.
"""

from delible.checks import check_amount
from delible.errors import InputError
from delible.messages import notify
from delible.neural.job import Job
from delible.neural.training.recipe import Recipe, follow, plan_of
from delible.neural.training.starts import start_of, weights_of

SHARE = 0.35  # of the recipe's epochs


def rewind(job: Job, *, factor: float = 0.15, epochs: float | None = None, lr: float | None = None) -> None:
    check_amount("factor", factor, most=1)
    if (recipe := job.recipe) is None:
        raise InputError("To rewind, give the recipe that the model was trained by.")
    start = start_of(recipe, job.run.seed, job.original, job.retained)
    for name, weight in weights_of(job.model).items():
        if weight.requires_grad:
            weight.data.lerp_(start[name].detach().to(weight), 1 - factor)
    if recipe.train and epochs is None and lr is None and recipe.lr == Recipe.lr:
        notify("The repair is a whole run of the recipe's train=. For a shorter one, give epochs and lr.")
        follow(recipe, job.run, job.retained)
        return
    job.train(
        SHARE * recipe.epochs if epochs is None else epochs,
        recipe.lr if lr is None else lr,
        keep=None if recipe.loss else plan_of(recipe).objective,
        optimizer=recipe.optimizer,
        weight_decay=recipe.weight_decay,
    )
