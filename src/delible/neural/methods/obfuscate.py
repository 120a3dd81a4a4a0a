"""Approximate: Obfuscate on the retained records. It is made to flatten the outputs, not to forget."""

from delible.neural import obfuscation
from delible.neural.job import Job

_DEFAULT = obfuscation.Options()


def obfuscate(
    job: Job,
    *,
    epsilon: float = _DEFAULT.epsilon,
    delta: float = _DEFAULT.delta,
    weight: float = _DEFAULT.weight,
    flatten: str = _DEFAULT.flatten,
    flatten_lr: float | None = None,
    repair_lr: float | None = None,
    max_flatten_epochs: int = _DEFAULT.max_flatten_epochs,
    max_repair_epochs: int = _DEFAULT.max_repair_epochs,
) -> None:
    rates, caps = (flatten_lr, repair_lr), (max_flatten_epochs, max_repair_epochs)
    options = obfuscation.Options(epsilon, delta, weight, flatten, *rates, *caps)
    obfuscation.flatten_and_repair(job.run, job.retained, job.task, job.batch_size, options, job.augment)
