"""A folder with a register, and ways to look into it."""

import shutil
from pathlib import Path

import pandas as pd

from delible import Store
from tests.store.support import customers

REGISTER = "delible-register"


def person(number):
    return f"person-{number:04}"


def email(number):
    return f"Mail{number}@example.com"


def contacts(numbers=range(40)):
    return pd.DataFrame(
        {"id": map(person, numbers), "email": map(email, numbers), "phone": [f"+47 555 {n:04}" for n in numbers]}
    )


def fit(folder, name, rows=None, **settings):
    return Store.create(folder.path / name, customers(40) if rows is None else rows, **{"id": "id", "k": 2} | settings)


def new_folder(path):
    """Two stores, of 40 people and of the first 20."""
    (folder := Store(path)).init()
    fit(folder, "a")
    fit(folder, "deep/b", customers(40)[:20])
    return folder


def ids_in(path):
    return set(Store(path).rows()[0].to_pylist())


def copy(source, target):
    """In place of whatever is there."""
    shutil.rmtree(target, ignore_errors=True)
    return Path(shutil.copytree(source, target))


def overlay(source, target):
    shutil.copytree(source, target, dirs_exist_ok=True)


def pending(result):
    return [(one["request"], one["member"]) for one in result["pending"]]
