"""The promise and the faults, for any family of models. A family's test class inherits from `Family`."""

import errno
import itertools
import shutil

import numpy as np
import pandas as pd
import pytest

from delible import InputError, Store
from tests.store.faults import at_step, copy_of, killed_at
from tests.store.support import assert_fresh, customers, files, holders


def moved_on(rows):
    """The same people and as many rows, with other values."""
    return rows.assign(spend=rows["spend"] + 1)


CHANGES = {
    "forget": lambda store, rows: store.forget(["person-0003", "person-0007"]),
    "add": lambda store, rows: store.add(rows(2, first=500)),
    "update": lambda store, rows: store.update(moved_on(rows()[2:4])),
}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class Family:
    #: The keywords of `Store.create`. `customers()` has the targets `city`, `member` and `visits`.
    settings = None
    #: The changes that are cut short.
    interrupted = ("forget",)
    #: The steps of a commit are the same for every family, so one family tries each and the others every third.
    stride = 3

    def pytest_generate_tests(self, metafunc):
        if "change" in metafunc.fixturenames:
            metafunc.parametrize("change", self.interrupted)

    def rows(self, *arguments, **keywords):
        return customers(*arguments, **keywords)

    def create(self, path, rows, **where):
        return Store.create(path, rows, id="id", **self.settings, **where)

    def check_predictions(self, store, rows, stored):
        assert (len(store.predict()), len(store.predict(rows[:2]))) == (stored, 2)

    @pytest.fixture
    def store(self, tmp_path):
        return self.create(tmp_path / "store", self.rows())

    def test_a_person_with_an_extreme_a_blank_and_a_category_of_their_own_leaves_no_trace(self, tmp_path):
        rows = self.rows().assign(plan=lambda rows: rows["city"].str[0])
        rows.loc[5, ["spend", "joined", "city", "plan"]] = [987654.25, pd.NaT, "Ultima Thule", "Only mine"]
        store = self.create(tmp_path / "store", rows)
        marks = ["Ultima Thule", "Only mine", "person-0005"]
        assert all(holders(store.path, mark) for mark in marks)
        store.forget("person-0005")
        assert_fresh(store, rows.drop(5))
        assert not any(holders(store.path, mark) for mark in marks)
        assert not any(np.float64(987654.25).tobytes() in (content or b"") for content in files(store.path).values())

    @pytest.mark.parametrize(("kept_open", "threads"), [(True, "2"), (True, "1"), (False, "2")])
    def test_any_run_of_changes(self, tmp_path, monkeypatch, kept_open, threads):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        random, rows = np.random.default_rng(int(threads) + kept_open), self.rows(400)
        rows["id"] = random.choice(rows["id"][:250], len(rows))
        store = self.create(tmp_path / "store", rows)
        monkeypatch.delenv("OMP_NUM_THREADS")
        for step, verb in enumerate(["forget", "add", "update", "forget", "complete", "repair"] * 2 + ["forget"]):
            with monkeypatch.context() as patch:
                patch.setenv("OMP_NUM_THREADS", threads)
                rows = self._change(store if kept_open else Store(store.path), rows, verb, step, random)
            assert_fresh(store, rows)
        assert store.verify()

    def _change(self, store, rows, verb, step, random):
        ids = random.choice(rows["id"].unique(), 1 + step // 6, replace=False)
        theirs, others = rows[rows["id"].isin(ids)], rows[~rows["id"].isin(ids)]
        new = self.rows(1, step, first=1000 + step)
        if verb == "forget":
            assert store.forget(ids)["rows_removed"] == len(theirs)
            return others
        if verb == "add":  # a newcomer, and one more of a row that is there already
            store.add(pd.concat([new, theirs[:1]]))
            return pd.concat([rows, new, theirs[:1]])
        if verb == "update":
            store.update(pd.concat([new, moved_on(theirs)]))
            return pd.concat([others, new, moved_on(theirs)])
        if verb == "complete":
            assert store.update(pd.concat([others, new]), complete=True)["dropped"] == len(ids)
            return pd.concat([others, new])
        assert store.repair()["findings"] == []
        return rows

    def test_across_changes_of_the_shard_count_down_to_nothing(self, tmp_path):
        rows = self.rows(330)
        store, counts = self.create(tmp_path / "store", rows[:30]), []
        for before, after in [(30, 32), (32, 330), (330, 320), (320, 3), (3, 1), (1, 0), (0, 40)]:
            store.add(rows[before:after], readmit=True) if after > before else store.forget(rows["id"][after:before])
            assert_fresh(store, rows[:after])
            assert store.verify()
            assert store.show()["rows"] == after
            self.check_predictions(store, rows, after)
            with store._opened() as (_, snapshot):
                counts.append(len(snapshot.table.shards))
        assert counts == [4, 8, 4, 1, 1, 1, 4]

    def test_an_export_predicts_as_its_store_does(self, tmp_path, store):
        new = self.rows(40, seed=5, first=500)
        new.loc[0, "spend"], new.loc[1, "city"] = np.nan, "Nowhere"
        store.export(tmp_path / "model.json")
        assert "person-" not in (tmp_path / "model.json").read_text()
        assert Store.open(tmp_path / "model.json").predict(new) == store.predict(new)

    def test_a_backup_and_a_lost_state_are_repaired(self, store):
        backup = copy_of(store, "backup")
        store.forget("person-0003")
        shutil.copytree(backup.path, store.path, dirs_exist_ok=True)
        shutil.rmtree(store.path / "state")
        assert not store.verify()
        assert store.repair()["erased_again"] == 1
        assert store.verify(absent="person-0003")
        assert_fresh(store, self.rows().drop(3))

    def _sides(self, store, change, monkeypatch):
        monkeypatch.setenv("OMP_NUM_THREADS", "1")  # starting threads would take most of the time
        CHANGES[change](done := copy_of(store, "done"), self.rows)
        return files(store.path), files(done.path)

    def test_killed_at_any_step(self, store, change, monkeypatch):
        sides, outcomes = self._sides(store, change, monkeypatch), []
        for step in itertools.count(0, self.stride):
            victim = copy_of(store, step)
            if not killed_at(step, lambda victim=victim: CHANGES[change](victim, self.rows)):
                break
            intended = (victim.path / "log" / "pending.json").exists()
            outcomes.append(outcome(victim, change, *sides))
            assert outcomes[-1] or not (intended and change == "forget")
        assert outcomes == sorted(outcomes)
        assert set(outcomes) == {False, True}

    def test_a_full_disk_at_any_step(self, store, change, monkeypatch):
        def full():
            raise OSError(errno.ENOSPC, "No space left on device")

        sides, outcomes = self._sides(store, change, monkeypatch), []
        for step in itertools.count(0, self.stride):
            victim, failed = copy_of(store, step), False
            with pytest.MonkeyPatch.context() as patch:
                calls = at_step(patch, step, full)
                try:
                    CHANGES[change](victim, self.rows)
                except OSError:
                    failed = True
            outcomes.append((failed, outcome(victim, change, *sides)))
            if next(calls) <= step:
                break
        assert (True, False) in outcomes
        assert (False, False) not in outcomes
        assert outcomes[-1] == (False, True)


class InMemory:
    """For a family that needs all its rows at once."""

    def test_a_table_that_does_not_fit_is_refused_with_its_size(self, tmp_path, store):
        with pytest.raises(InputError, match=r"needs about [\d.e-]+ GB"):
            self.create(tmp_path / "other", self.rows(), memory=1e-9)
        assert not (tmp_path / "other").exists()
        before = files(store.path)
        with pytest.raises(InputError, match="Raise memory="):
            Store(store.path, memory=1e-9).forget("person-0001")
        assert (files(store.path), len(store.log())) == (before, 1)


def outcome(store, change, before, after):
    """Which side the store is on, once the next command has run."""
    entries = store.log()
    assert store.verify()
    assert files(store.path) in (before, after)
    done = files(store.path) == after
    assert [entry["action"] for entry in entries] == ["fit", change][: 1 + done]
    assert bool(holders(store.path, "person-0003")) != (done and change == "forget")
    assert bool(holders(store.path, "person-0500")) == (done and change == "add")
    return done
