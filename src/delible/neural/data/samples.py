"""Which part of a sample is the label and which are the model's inputs, and samples stacked into a batch."""

import inspect
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from delible.errors import InputError
from delible.messages import listed
from delible.neural.isolation import unwrapped

#: From a list of samples to a batch, as a DataLoader's `collate_fn`.
Collate = Callable[[list[Any]], Any]
_LABEL_KEYS = ("label", "labels", "target", "y")
_INPUT_KEYS = ("pixel_values", "image", "img", "input", "inputs", "features", "x")
_ID_KEYS = ("id", "idx", "index")
_LIKE_AN_ID = re.compile(r"(?i:(^|[_ ])(id|idx|index|u?uid)$|^(ids|author|user|customer|person|patient)$)|[a-z]I[dD]$")


class Arguments(NamedTuple):
    """What a model's `forward` takes."""

    names: tuple[str, ...] = ()
    others: bool = True  # any further keyword

    @classmethod
    def of(cls, model: nn.Module) -> "Arguments":
        try:
            parameters = inspect.signature(unwrapped(model).forward).parameters.values()
        except ValueError:  # a traced model has no signature
            return cls()
        named = tuple(one.name for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY))
        return cls(named, any(one.kind == one.VAR_KEYWORD for one in parameters))


def is_like_an_id(key: Any) -> bool:
    return bool(_LIKE_AN_ID.search(str(key)))


def label_key(sample: Mapping[str, Any]) -> str | None:
    return next((key for key in _LABEL_KEYS if key in sample), None)


def split(sample: Any, takes: Arguments, labelled: bool = True) -> tuple[Any, Any]:
    """The inputs and the label of a sample, or of a batch. Unless `labelled`, the label may be None."""
    if isinstance(sample, Mapping):
        if (label := label_key(sample)) is None and labelled:
            raise InputError(f"A sample's label must be under one of {listed(_LABEL_KEYS)}; it has {listed(sample)}.")
        inputs = {name: _tensor(sample[key]) for key, name in _passed(sample, takes).items()}
        return inputs.get("", inputs), None if label is None else _tensor(sample[label])
    if isinstance(sample, tuple | list) and len(sample) > 1:
        return sample[0], sample[1]
    if labelled:
        raise InputError(f"A sample must be (input, label) or a dict, not a {type(sample).__name__}.")
    return sample[0] if isinstance(sample, tuple | list) else sample, None


def _candidates(sample: Mapping[str, Any], takes: Arguments) -> list[str]:
    """The keys that may be inputs. Text and ids are only if the model names them."""
    keys = [key for key in sample if key != label_key(sample)]
    return [key for key in keys if key in takes.names or (key not in _ID_KEYS and _is_numeric(sample[key]))]


def _passed(sample: Mapping[str, Any], takes: Arguments) -> dict[str, str]:
    """For each key that the model gets, its argument's name. A lone input goes by position, under the name ""."""
    keys = _candidates(sample, takes)
    main = next((key for key in _INPUT_KEYS if key in keys), keys[0] if len(keys) == 1 else None)
    names = {key: key for key in keys if key in takes.names or takes.others}
    if main is not None and names.keys() <= {main}:
        return {main: main if main in takes.names[1:] else ""}
    if main is not None and main not in takes.names and takes.names and takes.names[0] not in names:
        names[main] = takes.names[0]
    if not names:
        raise InputError(f"The model takes {listed(takes.names)}, but the samples have {listed(sample, 12)}.")
    return names


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple | Mapping):
        return not value or _is_numeric(next(iter(value.values() if isinstance(value, Mapping) else value)))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, Tensor | Number)


def _tensor(value: Any) -> Any:
    """A list of numbers is one input. Stacked as a list, it would become a tensor for each place."""
    if not isinstance(value, list) or not _is_numeric(value) or (value and isinstance(value[0], Mapping)):
        return value
    try:
        return torch.tensor(value)
    except (TypeError, ValueError):  # its parts are tensors, or of several lengths
        return value


def doubts(sample: Any, takes: Arguments) -> Iterator[str]:
    """What the user should know about how such a sample is read."""
    if isinstance(sample, tuple | list) and any(map(_is_numeric, sample[2:])):
        yield (
            f"The samples have {len(sample)} parts. The first is read as the input, the second as the label, and the "
            "rest are not used. For several inputs, give ((first, second), label) or a dict."
        )
    if isinstance(sample, Mapping):
        passed, labels = _passed(sample, takes), [key for key in _LABEL_KEYS if key in sample]
        if len(labels) > 1:
            yield f"The samples have {listed(labels)}. {labels[0]!r} is read as the label."
        others = (key for key in _candidates(sample, takes) if key not in passed and key not in labels)
        if unused := [key for key in others if not is_like_an_id(key)]:
            yield f"The model gets {listed(passed)} but not {listed(unused)}, since its forward has no such argument."


def collated(samples: Sequence[Any], collate: Collate, takes: Arguments) -> Any:
    """The user's batch. Hugging Face's collators take only the model's columns, as their Trainer gives them."""
    if getattr(collate, "__module__", "").startswith("transformers.") and isinstance(samples[0], Mapping):
        keys = [key for key in samples[0] if key in _LABEL_KEYS or key in _candidates(samples[0], takes)]
        samples = [{key: one[key] for key in keys if _is_numeric(one[key])} for one in samples]
    try:
        return collate(list(samples))
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"collate cannot make a batch of the samples: {type(error).__name__}: {error}") from error


def stacked(samples: Sequence[Any], collate: Collate | None, takes: Arguments, labelled: bool) -> tuple[Any, Any]:
    """A batch's inputs and labels."""
    if collate:
        inputs, labels = split(collated(samples, collate, takes), takes, labelled)
        return dict(inputs) if isinstance(inputs, Mapping) else inputs, _tensor(labels)
    pairs = [one if type(one) is tuple and len(one) > 1 else split(one, takes, labelled) for one in samples]
    try:
        labels = None if pairs[0][1] is None else default_collate([_tensor(pair[1]) for pair in pairs])
        return default_collate([pair[0] for pair in pairs]), labels
    except (KeyError, RuntimeError, TypeError) as error:
        raise InputError(
            f"The samples cannot be stacked into a batch. They must be tensors of one shape, or need collate=: {error}"
        ) from None


def leaves(inputs: Any) -> list[Any]:
    """All that nested dicts, lists and tuples hold, in order. Saved digests depend on what counts as nested."""
    if isinstance(inputs, dict):
        return leaves(list(inputs.values()))
    is_nested = type(inputs) in (list, tuple, deque) or hasattr(inputs, "_fields")
    return [leaf for part in inputs for leaf in leaves(part)] if is_nested else [inputs]


def are_indices(labels: Any) -> bool:
    whole = isinstance(labels, Tensor) and (not labels.is_floating_point() or bool((labels == labels.round()).all()))
    return whole and labels.numel() == len(labels)


def class_indices(labels: Any) -> Tensor:
    if type(labels) is Tensor and labels.dtype is torch.int64 and labels.ndim == 1:
        return labels
    if not are_indices(labels):
        raise InputError(
            "Each label must be one class index, such as 3, and not text, a one-hot row or a fraction. "
            "A language model's labels are its own input_ids, not shifted, with −100 for those not to be learned. "
            "To train or unlearn with other targets, give loss=."
        )
    return labels.reshape(-1).long()
