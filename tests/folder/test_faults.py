"""The register's verbs under a kill, a full disk, a race and a fork."""

import errno
import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from delible import Store
from delible.store.files import transaction
from tests.contract import kept_bytes
from tests.folder.support import REGISTER, contacts, copy, email, fit, ids_in, person
from tests.store.faults import FORK, at_step, killed_at
from tests.store.support import customers, failed, files, holders

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
THOROUGH = "DELIBLE_TEST_HISTORIES" in os.environ  # then every step is tried


def lose_and_repair(folder):
    if (folder.path / REGISTER / "log" / "000001.json").exists():
        (folder.path / REGISTER).rename(folder.path.with_name(f"lost-{folder.path.name}"))
    folder.repair()


CHANGES = {
    "forget": lambda folder: folder.forget(email(1), by="email"),
    "remove": lambda folder: folder.forget(person(1), no_bar=True, reason="Retention"),
    "readmit": lambda folder: folder.readmit(person(0), request="BACK"),
    "link": lambda folder: folder.link(contacts([5]), id="id", columns="email"),
    "track": lambda folder: folder.track("ranker", [person(2)]),
    "retire": lambda folder: folder.retire("a"),
    "refit": lambda folder: Store(folder.path / "a").refit(customers(40), k=3),
    "fit": lambda folder: fit(folder, "new"),
    "repair": lose_and_repair,
}


def state(folder):
    """What a user can tell, once the next command has run."""
    status = folder.status()
    stores = [files(folder.path / one["name"]) for one in status["members"] if one["kind"] == "store"]
    return (
        status["members"],
        stores,
        folder.barred(list(map(person, range(6)))).tolist(),
        bool(holders(folder.path, person(1))),
    )


def full():
    raise OSError(errno.ENOSPC, "No space left on device")


def fails_at(step, action):
    with pytest.MonkeyPatch.context() as patch:
        calls = at_step(patch, step, full)
        try:
            action()
        except OSError:
            return True
    return next(calls) > step


@pytest.mark.parametrize(("fault", "stride"), [(killed_at, 4), (fails_at, 11)], ids=["killed", "full disk"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_is_cut_short_is_whole_or_absent(tmp_path, folder, monkeypatch, change, fault, stride):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # starting threads would take most of the time
    folder.link(contacts(range(2)), id="id", columns="email")
    folder.forget([email(0), email(5)], by="email", ignore_missing=True)
    CHANGES[change](done := Store(copy(folder.path, tmp_path / "done")))
    sides, outcomes = [state(folder), state(done)], []
    for step in itertools.count(0, 1 if THOROUGH else stride * (1 + (change in ("repair", "forget")))):
        victim = Store(copy(folder.path, tmp_path / str(step)))
        if not fault(step, lambda victim=victim: CHANGES[change](victim)):
            break
        if change == "repair":
            victim.repair()
        outcomes.append(sides.index(state(victim)))
        assert (result := victim.verify()), (step, failed(result))
        shutil.rmtree(victim.path)
    assert len(outcomes) > 1
    assert outcomes == sorted(outcomes) or fault is fails_at


def test_a_first_request_that_is_killed_is_finished_or_was_never_taken(tmp_path):
    folder, gone = Store(tmp_path / "all"), []
    for name in "ab":
        fit(folder, name)
    for step in itertools.count(0, 1 if THOROUGH else 7):
        victim = Store(copy(folder.path, tmp_path / str(step)))
        if not killed_at(step, lambda victim=victim: victim.forget(person(1))):
            break
        gone.append(not holders(Store.open(victim.path).path, person(1)))
        assert gone[-1] == victim.barred([person(1)])[0]
        assert {person(1) in ids_in(victim.path / name) for name in "ab"} == {not gone[-1]}
        victim.forget(person(1))
        assert victim.verify(absent=person(1))
    assert set(gone) == {False, True}


def test_verbs_that_race_let_nobody_back(folder):
    def work(number):
        own = Store(folder.path)
        for turn in range(4):
            own.forget(person(4 * number + turn))
            [
                lambda: Store(folder.path / "a").update(customers(40)),
                lambda: Store(folder.path / "deep" / "b").refit(customers(40)),
                lambda turn=turn: fit(own, f"new-{turn}"),
                lambda: own.link(contacts(), id="id", columns="email"),
            ][number]()

    workers = [FORK.Process(target=work, args=[number]) for number in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(120)
    assert [worker.exitcode for worker in workers] == [0] * 4
    assert (folder.status()["erased"], bool(folder.verify())) == (16, True)
    assert not any(holders(folder.path, person(number)) for number in range(16))


def test_a_child_that_is_forked_during_an_erasure_holds_no_lock(folder, monkeypatch):
    inside, go_on, real, parent = threading.Event(), threading.Event(), transaction.edit_table, os.getpid()

    def paused(*arguments):
        inside.set()
        assert os.getpid() != parent or go_on.wait(60)
        return real(*arguments)

    monkeypatch.setattr(transaction, "edit_table", paused)
    with ThreadPoolExecutor(1) as pool:
        erasure = pool.submit(folder.forget, person(1))
        assert inside.wait(60)
        (child := FORK.Process(target=folder.forget, args=[person(2)], daemon=True)).start()
        go_on.set()
        assert erasure.result()["complete"]
    child.join(30)
    assert child.exitcode == 0
    assert folder.verify(absent=[person(1), person(2)])


def test_reading_the_log_lets_go_of_someone_whom_another_process_erased(store):
    for number in range(2):
        store.forget(person(number))
    assert person(5).encode() in kept_bytes(store)
    Store(store.path).forget(person(5))
    store.log()
    assert person(5).encode() not in kept_bytes(store)


def test_a_command_may_feed_another_in_the_same_folder_through_a_pipe(tmp_path, folder):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    with ThreadPoolExecutor(1) as pool:
        update = pool.submit(Store(folder.path / "a").update, pipe)
        with pipe.open("w") as stream, folder._folder(wait=False):  # the first waits until the update reads
            customers(41).to_csv(stream, index=False)
        assert update.result()["added"] == 1
