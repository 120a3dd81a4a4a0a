"""A copy of a model that shares nothing with it."""

import copy
import inspect
import types

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from delible.errors import InputError
from delible.neural.data.examples import Examples
from delible.neural.isolation import evaluating_with_gradients, seeded, unwrapped
from delible.neural.training.calling import anchor_of, check_model, output_of, placed


def copy_of(model: nn.Module) -> nn.Module:
    check_model(model)
    if any(map(is_lazy, model.parameters())):
        raise InputError("The model has a lazy layer that has never run. Train it, or load its weights, first.")
    try:
        twin = copy.deepcopy(model)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The model cannot be copied, and delible works on a copy: {error}") from None
    twin.zero_grad()
    for old, new in zip(model.modules(), twin.modules(), strict=True):
        if isinstance(new, nn.RNNBase):  # cuDNN wants its weights in one block, which copying undoes
            new.flatten_parameters()
        if unwrapped(new) is new and hasattr(forward := new.forward, "_torchdynamo_orig_callable"):
            inner = inspect.unwrap(forward, stop=inspect.ismethod)
            if inspect.ismethod(inner) and inner.__self__ is old:  # the copy runs it uncompiled
                new.forward = types.MethodType(inner.__func__, new)
    return twin


def check_apart(twin: nn.Module, model: nn.Module, records: Examples) -> None:
    """A copy shares the model's functions, so a wrapped `forward` or a hook may still run the original's weights."""
    if not (theirs := [weight for weight in model.parameters() if weight.requires_grad]):
        return
    with seeded(0), evaluating_with_gradients(twin), evaluating_with_gradients(model), torch.enable_grad():
        output = output_of(twin, placed(next(records.in_order(2)).inputs, anchor_of(twin)))
        reached = torch.autograd.grad(output.sum(), theirs, allow_unused=True) if output.requires_grad else ()
    if any(gradient is not None for gradient in reached):
        raise InputError(
            "A copy of the model still runs the original's weights, so nothing would be unlearned. Its forward, or a "
            "hook, is a function that refers to the original. Remove that wrapper, and put it back on the result."
        )
