"""Every verb in any order, with backups restored and parts lost: `verify` never passes with a barred person there."""

import os
import random
import shutil
from collections import Counter
from contextlib import suppress

import pytest

from delible import InputError, Store, StoreError
from tests.folder.support import REGISTER, contacts, copy, email, fit, ids_in, new_folder, overlay, person
from tests.store.support import customers, failed, files

PEOPLE = 30
ROWS = customers(PEOPLE)
SEEDS = int(os.environ.get("DELIBLE_TEST_HISTORIES", 2))


class Company:
    """Its own record of who must be gone is kept apart from delible's."""

    def __init__(self, root, seed):
        self.root, self.random, self.folder = root, random.Random(seed), new_folder(root / "all")
        self.barred, self.tracked, self.backups, self.made = set(), set(), [], 0
        self.folder.link(contacts(range(40)), id="id", columns="email")

    def stores(self):
        return sorted(path.parent for path in self.folder.path.rglob("manifest.json"))

    def store(self):
        return Store(self.random.choice(self.stores()))

    def some_rows(self):
        return ROWS.iloc[self.random.sample(range(PEOPLE), 20)]

    def forget(self):
        ids = [person(self.random.randrange(PEOPLE + 3)) for _ in range(2)]
        self.folder.forget(ids, request=f"DSR-{self.made}", ignore_missing=True)
        self.barred.update(ids)

    def forget_by_email(self):
        number = self.random.randrange(PEOPLE)
        if self.folder.forget(email(number), by="email", ignore_missing=True)["erased"]:
            self.barred.add(person(number))

    def remove(self):
        self.folder.forget(person(self.random.randrange(PEOPLE)), no_bar=True, reason="Retention", ignore_missing=True)

    def readmit(self):
        if self.barred:
            self.folder.readmit(id_ := self.random.choice(sorted(self.barred)), request="BACK")
            self.barred.remove(id_)

    def link(self):
        self.folder.link(contacts(range(40)), id="id", columns="email")

    def update(self):
        self.store().update(self.some_rows(), complete=self.random.random() < 0.5)

    def add(self):
        self.store().add(self.some_rows()[:3])

    def refit(self):
        self.store().refit(self.random.choice([None, self.some_rows()]), k=self.random.randint(1, 3))

    def fit(self):
        fit(self.folder, f"store-{self.made}", self.some_rows())

    def move_in(self):
        Store.create(self.root / "outside", self.some_rows(), id="id", k=2).path.rename(
            self.folder.path / f"moved-{self.made}"
        )

    def retire(self):
        if len(self.stores()) > 2:
            self.folder.retire(self.store().path.relative_to(self.folder.path).as_posix())

    def track(self):
        ids = self.folder.filter(self.some_rows(), id="id")["id"].to_pylist()
        (self.root / "model").write_text(f"model {self.made}")
        self.folder.track("ranker", ids, file=self.root / "model")
        self.tracked = set(ids)

    def export(self):
        self.store().export(self.folder.path / "model.json")

    def back_up(self):
        path = self.random.choice([*self.stores(), self.folder.path / REGISTER])
        if path.exists():
            self.backups.append((copy(path, self.root / f"backup-{self.made}"), path))

    def restore(self):
        if self.backups and self.is_sound:  # nothing can show that all of a folder's parts were rolled back
            self.random.choice([copy, overlay])(*self.random.choice(self.backups))

    def lose(self):
        if self.is_sound and len(self.stores()) > 1:
            shutil.rmtree(self.random.choice([self.store().path, self.folder.path / REGISTER]))

    def put_right(self):
        """All that `verify` and `status` tell a user to do."""
        self.folder.repair()
        for member in self.folder.status()["members"]:
            if member["kind"] == "store" and not (self.folder.path / member["name"]).exists():
                self.folder.retire(member["name"])
        (self.folder.path / "model.json").unlink(missing_ok=True)
        self.link()
        self.track()

    def check(self):
        result = self.folder.verify()
        self.is_sound = bool(result)
        if result:
            assert not self.barred & self.tracked
            assert self.folder.barred(sorted(self.barred)).all()
            for path in self.stores():
                assert not self.barred & ids_in(path)
        return result

    def assert_fresh(self):
        for path in self.stores():
            fresh = Store.create(self.root / "fresh", Store(path).rows(), like=path)
            assert files(path) == files(fresh.path)
            shutil.rmtree(fresh.path)


STEPS = ["forget", "forget", "forget_by_email", "remove", "readmit", "link", "update", "update", "add", "refit", "fit"]
STEPS += ["move_in", "retire", "track", "export"]
STEPS += ["back_up", "restore", "restore", "lose"] * 2


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_history(tmp_path, seed):
    company, outcomes = Company(tmp_path, seed), Counter()
    company.check()
    for company.made in range(40):
        step = "put_right" if not company.is_sound and company.random.random() < 0.4 else company.random.choice(STEPS)
        print(step)  # shown if the test fails
        with suppress(*(() if company.is_sound or step == "put_right" else (StoreError, InputError))):
            getattr(company, step)()
        result = company.check()
        assert result or step != "put_right", failed(result)
        outcomes[bool(result)] += 1
        if result:
            company.assert_fresh()
    assert min(outcomes[True], outcomes[False]) > 0
