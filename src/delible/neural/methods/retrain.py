"""Exact: the recipe from scratch on the retained records. This is the oracle that the others are judged by."""

from delible.errors import InputError
from delible.neural.job import Job
from delible.neural.training.recipe import follow_repeatably, new_model
from delible.neural.training.starts import check_untrained, weights_of


def retrain(job: Job) -> None:
    if job.recipe is None:
        raise InputError("To retrain, give the recipe that the model was trained by.")
    job.run.model = new_model(job.recipe, job.run.seed)
    theirs = {weight.data_ptr() for weight in job.original.parameters()}
    if any(weight.data_ptr() in theirs for weight in weights_of(job.model).values() if weight.requires_grad):
        raise InputError("The recipe's build returned the trained model's own weights. It must make new ones.")
    check_untrained(weights_of(job.model), job.original)
    follow_repeatably(job.recipe, job.run, job.retained)
