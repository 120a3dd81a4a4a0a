"""Cutting a change short at a chosen step."""

import itertools
import multiprocessing
import os
import shutil

import pytest

from delible import Store

FORK = multiprocessing.get_context("fork")
_CALLS = ("replace", "unlink", "mkdir", "rmdir", "link")


def at_step(patch, step, fault, names=(*_CALLS, "fsync")):
    """Run `fault` in place of the `step`-th call that changes the disk."""
    calls = itertools.count()
    for name in names:
        real = getattr(os, name)
        patch.setattr(os, name, lambda *a, real=real, **k: fault() if next(calls) == step else real(*a, **k))
    return calls


def killed_at(step, action):
    """True if the action was cut short there, with no chance to clean up."""

    def child():
        at_step(pytest.MonkeyPatch(), step, lambda: os._exit(9), _CALLS)  # to a kill, a sync changes nothing
        action()

    (process := FORK.Process(target=child, daemon=True)).start()
    process.join(120)
    assert process.exitcode in (0, 9)
    return process.exitcode == 9


def copy_of(store, name):
    return Store(shutil.copytree(store.path, store.path.with_name(str(name))))
