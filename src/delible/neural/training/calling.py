"""Calling a model on a batch, whatever it takes and returns."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import copy
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from delible.errors import InputError
from delible.messages import listed
from delible.neural.data.examples import Batch
from delible.neural.data.samples import class_indices, leaves
from delible.neural.data.tokens import TokenBatch, is_text, learned
from delible.neural.isolation import in_mode, seeded, unwrapped

_GIVES_PROBABILITIES: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


def check_model(model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")


def anchor_of(model: nn.Module) -> Tensor:
    """A tensor with the model's device and precision."""
    return next((one for one in chain(model.parameters(), model.buffers()) if one.is_floating_point()), torch.empty(0))


def placed(inputs: Any, anchor: Tensor) -> Any:
    if isinstance(inputs, Tensor):
        return inputs.to(anchor.device, anchor.dtype if inputs.is_floating_point() else None)
    if isinstance(inputs, dict):
        inputs = copy(inputs)  # of its own class, which the model may rely on
        for key, part in list(inputs.items()):
            inputs[key] = placed(part, anchor)
    elif type(inputs) in (list, tuple, deque) or hasattr(inputs, "_fields"):
        return getattr(inputs, "_make", type(inputs))([placed(part, anchor) for part in inputs])
    return inputs


def call(model: nn.Module, inputs: Any) -> Any:
    try:
        if isinstance(inputs, Tensor):
            return model(inputs)
        return model(**inputs) if isinstance(inputs, Mapping) else model(*inputs)
    except torch.OutOfMemoryError:
        raise
    except (IndexError, RuntimeError, TypeError) as error:
        raise InputError(f"The model cannot run on the dataset's inputs: {error}") from error


def output_of(model: nn.Module, inputs: Any) -> Tensor:
    """The model's own output, out of any wrapping."""
    return logits_in(call(model, inputs))


def logits_in(output: Any) -> Tensor:
    if isinstance(output, Tensor):
        return output
    found = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    if found is None and isinstance(output, Mapping) and len(output) == 1:
        (found,) = output.values()
    if found is None and isinstance(output, tuple | list):  # a loss may come first
        found = next((one for one in output if isinstance(one, Tensor) and one.ndim), None)
    if not isinstance(found, Tensor):
        raise InputError("The model must return logits: alone, first in a tuple, or under the name 'logits'.")
    return found


def forward(model: nn.Module, inputs: Any) -> Tensor:
    """The logits, n × K."""
    output = output_of(model, inputs)
    return class_logits(output, gives_probabilities(model, inputs, output))


def token_logits(model: nn.Module, inputs: Any, wanted: Tensor) -> Tensor:
    """A language model's logits at the wanted places, a row for each.

    They are most of its memory and, if it is small, half of its work. So where a model names its output layer, that
    layer gets only those places. A learned prompt adds places before the text's own.
    """

    def chosen(values: Tensor) -> Tensor:
        if values.ndim != 3 or len(values) != len(wanted) or values.shape[1] < wanted.shape[1]:
            raise InputError(
                "The labels are the inputs, so this is taken for a language model. It must return logits of shape "
                f"(records, tokens, vocabulary), not {tuple(values.shape)}."
            )
        return values[:, -wanted.shape[1] :][wanted.to(values.device)]

    head = getattr(model, "get_output_embeddings", lambda: None)() if unwrapped(model) is model else None
    narrowed: list[bool] = []

    def narrow(_: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        narrowed.append(True)
        return chosen(arguments[0])[None], *arguments[1:]

    with head.register_forward_pre_hook(narrow) if head is not None else nullcontext():
        output = output_of(model, inputs)
    return (output[0] if narrowed else chosen(output)).float()


def logits_for(model: nn.Module, batch: Batch | TokenBatch) -> Tensor:
    """Another model's logits for a batch that an objective was given, in the same rows."""
    if isinstance(batch, TokenBatch):
        return token_logits(model, batch.inputs, batch.before)
    return forward(model, batch.inputs)


def class_logits(output: Tensor, probabilities: bool) -> Tensor:
    """A binary classifier's one logit z becomes (0, z), and a final sigmoid or softmax is undone."""
    if output.ndim == 1 or output.shape[1:] == (1,):
        column = output.reshape(-1, 1)
        if not probabilities:
            return torch.cat([torch.zeros_like(column), column], 1)
        output = torch.cat([1 - column, column], 1)
    if output.ndim != 2:
        raise InputError(f"The model must return logits of shape (records, classes), not {tuple(output.shape)}.")
    return output.clamp(min=torch.finfo(output.dtype).tiny).log() if probabilities else output


class Watching(TorchFunctionMode):
    """Shows each call into torch, with its result, to a function."""

    def __init__(self, see: Callable[[str, list[Any], Any], object]) -> None:
        self._see = see

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        self._see(getattr(func, "__name__", ""), [*args, *(kwargs or {}).values()], result)
        return result


def watch(model: nn.Module, inputs: Any, see: Callable[[str, list[Any], Any], object]) -> Tensor:
    """The model's output in evaluation mode, with `see` given each operation's name, arguments and result."""
    with seeded(0), in_mode(model, False), torch.no_grad(), torch.compiler.set_stance("force_eager"), Watching(see):
        return output_of(model, inputs)


def gives_probabilities(model: nn.Module, inputs: Any, output: Tensor) -> bool:
    """Logits can lie between 0 and 1 too, so if the output does, the model is run again to see where it came from."""
    if model not in _GIVES_PROBABILITIES and not output.isnan().any():
        _GIVES_PROBABILITIES[model] = bool(((output >= 0) & (output <= 1)).all()) and _is_squashed(model, inputs)
    return _GIVES_PROBABILITIES.get(model, False)


def _is_squashed(model: nn.Module, inputs: Any) -> bool:
    squashed: list[Tensor] = []

    def see(name: str, _: list[Any], result: Any) -> None:
        if name in ("sigmoid", "sigmoid_", "special_expit", "softmax", "special_softmax"):
            squashed[:] = [result]

    output = watch(model, inputs, see).float()
    if output.ndim == 2 and output.shape[1] > 1 and bool(((output.sum(1) - 1).abs() < 1e-5).all()):
        return True
    last = squashed[0].float() if squashed else torch.empty(0)
    options = [last, last[:, -1]] if last.ndim == 2 else [last]
    return any(
        one.numel() == output.numel() and torch.allclose(one.flatten(), output.flatten(), atol=1e-4) for one in options
    )


def run_batch(
    model: nn.Module, batch: Batch, anchor: Tensor, raw: bool, augment: Callable[[Any], Any] | None = None
) -> tuple[Tensor, Any]:
    """The logits, and the batch on the model's device with class indices; if `raw`, output and labels as they are.

    Text gives a `TokenBatch`, so that a loss for classifiers is also one for language models.
    """
    inputs = placed(batch.inputs, anchor)
    inputs = augment(inputs) if augment else inputs
    if raw:
        return output_of(model, inputs), Batch(inputs, placed(batch.labels, anchor), batch.positions)
    if is_text(batch):
        if not (wanted := learned(batch)).any():
            raise InputError(f"There is no token to learn at position {listed(batch.positions)}: every label is −100.")
        before = wanted.roll(-1, 1).to(anchor.device)
        tokens = TokenBatch(inputs, batch.labels[wanted].long().to(anchor.device), batch.positions, before)
        return logits_for(model, tokens), tokens
    labels, logits = class_indices(batch.labels), forward(model, inputs)
    check_labels(labels, batch.positions, logits.shape[1])
    return logits, Batch(inputs, labels.to(anchor.device), batch.positions)


def check_labels(labels: Tensor, positions: np.ndarray, classes: int) -> None:
    values = labels.tolist()  # for a batch, quicker than any call into torch
    if min(values) < 0 or max(values) >= classes:
        wrong = positions[((labels < 0) | (labels >= classes)).cpu().numpy()]
        raise InputError(
            f"The model has {classes} classes, from 0, but not the label at position {listed(wrong)}. "
            "If the labels are no classes, give loss=."
        )


def check_inputs(batch: Batch) -> None:
    """For when something has come out as NaN."""
    for part, values in [*(("input", one) for one in leaves(batch.inputs)), ("label", batch.labels)]:
        if isinstance(values, Tensor) and not (finite := values.isfinite()).all():
            by_record = values.shape[:1] == batch.positions.shape
            wrong = ~finite.reshape(len(values), -1).all(1).cpu().numpy() if by_record else slice(None)
            places = listed(np.unique(batch.positions[wrong]))
            raise InputError(f"The dataset has NaN or infinity in the {part} at position {places}.")
