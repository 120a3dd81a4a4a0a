"""The promise of an exact estimator, over its public verbs. A family runs it by subclassing `Contract`."""

import copy
import gc
import inspect
import pickle
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_html_repr

import delible
from delible import InputError, UnknownIdError

SOURCE = str(Path(delible.__file__).parent)
OUTPUTS = ("predict", "predict_proba", "decision_function", "transform")


class Ledger:
    """A model beside a plain list of the records that it should hold. `y` and `weights` may be None."""

    def __init__(self, model, X, ids=None, y=None, weights=None):
        self.ids = np.array([str(id_) for id_ in (range(len(X)) if ids is None else ids)], object)
        self.rows, self.y, self.weights = np.asarray(X), y, weights
        self.model = model.fit(*given(X, y), ids=ids, **weighted(weights))

    def forget(self, *ids):
        kept = ~np.isin(self.ids, [str(id_) for id_ in ids])
        erasure = self.model.forget(ids)
        assert (erasure.erased, erasure.rows_removed) == (len(set(ids)), (~kept).sum())
        self.rows, self.ids, self.y, self.weights = (pick(array, kept) for array in self.columns())
        return erasure

    def add(self, X, ids, y=None, weights=None):
        self.model.add(*given(X, y), ids=ids, **weighted(weights))
        if weights is not None or self.weights is not None:
            self.weights = np.ones(len(self.ids)) if self.weights is None else self.weights
            weights = np.ones(len(X)) if weights is None else weights
        more = X, np.array([str(id_) for id_ in ids], object), y, weights
        self.rows, self.ids, self.y, self.weights = (
            None if old is None else np.concatenate([old, new]) for old, new in zip(self.columns(), more, strict=True)
        )

    def columns(self):
        return self.rows, self.ids, self.y, self.weights

    def fresh(self, order):
        X, ids, y, weights = (pick(array, order) for array in self.columns())
        return clone(self.model).fit(*given(X, y), ids=ids, **weighted(weights))

    def check(self):
        """Returns the shuffled fresh fit, and its order."""
        order = np.random.default_rng(len(self.ids)).permutation(len(self.ids))
        fresh = self.fresh(order)
        assert self.model.fingerprint() == fresh.fingerprint()
        is_by_person = isinstance(self.model, delible.Recommender)
        assert self.model.ids_.tolist() == list(dict.fromkeys(self.ids) if is_by_person else self.ids)
        assert not len(self.ids) or outputs(self.model, self.rows[:50]) == outputs(fresh, self.rows[:50])
        return fresh, order


def given(X, y):
    return (X,) if y is None else (X, y)


def weighted(weights):
    return {} if weights is None else {"sample_weight": weights}


def pick(array, index):
    return None if array is None else array[index]


def outputs(model, X):
    return [getattr(model, name)(X).tolist() for name in OUTPUTS if hasattr(model, name)]


def kept_bytes(root):
    """All the text and arrays that an object leads to."""
    seen, waiting, found = set(), [root], []
    while waiting:
        if id(one := waiting.pop()) in seen or isinstance(one, type | ModuleType | FunctionType):
            continue
        seen.add(id(one))
        if isinstance(one, np.ndarray):
            found.append(one.tobytes())
        elif isinstance(one, str | bytes | pa.Array | pa.RecordBatch):
            found.append(pickle.dumps(one))
        waiting += [*gc.get_referents(one), *(one if isinstance(one, dict) else ())]
    return b"".join(found)


def watched(call, watch):
    """`call()`, with `watch(place)` wherever Python could deliver Ctrl-C in this package: around each call."""

    def profile(frame, event, _):
        code = frame.f_code
        if event == "c_call" or frame.f_back is None:  # numba makes up frames for its kernels
            return
        if code.co_filename.startswith(SOURCE) and not code.co_flags & inspect.CO_GENERATOR:
            watch((code, frame.f_lasti, event, frame.f_back.f_code, frame.f_back.f_lasti))

    sys.setprofile(profile)
    try:
        call()
    finally:
        sys.setprofile(None)


def steps_of(call):
    """The numbers of the steps at which `call` first reaches each place."""
    places = []
    watched(call, places.append)
    return sorted({place: step for step, place in reversed(list(enumerate(places)))}.values())


def interrupt(call, step, error):
    countdown = iter(range(step, -1, -1))

    def watch(_):
        if next(countdown) == 0:
            raise error

    with pytest.raises(error):
        watched(call, watch)


@pytest.mark.filterwarnings("ignore::delible.EmptyClusterWarning")
class Contract:
    """Subclass as `TestSomething`, and write `make`. Override `draw` for other data."""

    takes_weights = True
    #: The most of 100 single erasures from 2,000 rows that may report a refit. None if all do.
    most_refits = 50
    #: Each change is interrupted at one in this many of its few hundred steps. Raise it if a fit is slow.
    stride = 1

    def make(self):
        """A small unfitted estimator with a fixed seed."""
        raise NotImplementedError

    def draw(self, random, count):
        """An array of rows, and their targets or None."""
        groups = random.integers(3, size=count)
        X = random.normal(size=(count, 4)) + 3 * np.eye(4)[groups]
        if is_classifier(self.make()):
            return X, np.array(["no", "yes", "maybe"])[groups]
        return X, X[:, 0] - X[:, 1] + random.normal(size=count) if is_regressor(self.make()) else None

    def ledger(self, count, ids=None):
        X, y = self.draw(np.random.default_rng(count), count)
        return Ledger(self.make(), X, ids, y)

    @pytest.mark.parametrize("seed", range(6))
    def test_any_history_equals_a_shuffled_fresh_fit(self, seed):
        random = np.random.default_rng(seed)

        def weights(count):
            return random.choice([0, 0.1, 1, 2.5], count) if self.takes_weights and seed % 2 else None

        X, y = self.draw(random, 200)
        ledger = Ledger(self.make(), X, random.integers(150, size=200), y, weights(200) if seed % 4 == 1 else None)
        for step in random.permutation(["forget", "add", "repeat"] * 3 + ["pickle"]):
            size = min(random.choice([1, 1, 3, 70]), len(ledger.ids) // 3)
            some = random.permutation(len(ledger.ids))[:size]
            if step == "forget":
                ledger.forget(*ledger.ids[some])
            elif step == "add":
                X, y = self.draw(random, size)
                ledger.add(X, random.integers(300, size=size), y, weights(size))
            elif step == "repeat":
                ledger.add(ledger.rows[some], ledger.ids[some], pick(ledger.y, some), weights(size))
            else:
                ledger.model = pickle.loads(pickle.dumps(ledger.model))
            ledger.check()
            assert ledger.model.verify()

    def test_most_rows_can_go_and_come_back(self):
        ledger = self.ledger(300)
        before, (X, ids, y, _) = pickle.dumps(ledger.model), ledger.columns()
        for start in range(280, 59, -20):
            ledger.forget(*ids[start : start + 20])
        ledger.check()
        for start in range(60, 300, 20):
            part = slice(start, start + 20)
            ledger.add(X[part], ids[part], pick(y, part))
        assert pickle.dumps(ledger.model) == before

    def test_most_erasures_need_no_refit(self):
        if self.most_refits is None:
            pytest.skip("every erasure refits")
        ledger = self.ledger(2000)
        assert sum(ledger.forget(id_).refit for id_ in range(100)) <= self.most_refits
        ledger.check()

    def test_spare_room_holds_nothing_of_freed_memory(self, monkeypatch):
        """That may be someone who is erased later, and no erasure would reach them."""
        self.ledger(300).forget(0)  # numba must not compile with the stand-in
        empty = np.empty

        def used_before(*arguments, **options):
            if not (array := empty(*arguments, **options)).dtype.hasobject:
                array.reshape(-1, order="A").view(np.uint8)[:] = ord("!")
            return array

        monkeypatch.setattr(np, "empty", used_before)
        (ledger := self.ledger(300)).forget(0)
        assert b"!" * 8 not in kept_bytes(ledger.model)

    def test_a_pickle_is_that_of_a_model_that_never_had_the_person(self):
        ledger = self.ledger(120)
        never, (X, y) = pickle.dumps(ledger.model), self.draw(np.random.default_rng(1), 2)
        if y is not None and y.dtype.kind == "U":
            y = np.array(["a class of their own"] * 2)
        ledger.add(X, ["erase-me"] * 2, y, np.array([0.37, 2]) if self.takes_weights else None)
        assert b"erase-me" in pickle.dumps(ledger.model)
        ledger.check()
        ledger.forget("erase-me")
        assert pickle.dumps(ledger.model) == never

    def test_a_newer_pickle_is_refused(self, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr("delible.base.model.PICKLE_FORMAT", 99)
            newer = pickle.dumps(self.ledger(60).model)
        with pytest.raises(InputError, match="newer delible"):
            pickle.loads(newer)

    def test_bad_requests_change_nothing(self):
        with pytest.raises(NotFittedError):
            self.make().forget(1)
        ledger = self.ledger(60)
        model, before, data = ledger.model, pickle.dumps(ledger.model), given(ledger.rows[:2], pick(ledger.y, [0, 1]))
        for call, error in [
            (lambda: model.forget([1, "nobody"]), UnknownIdError),
            (lambda: model.forget([1, 2.0]), InputError),
            (lambda: model.add(*data, ids=["one"]), InputError),
            (lambda: model.add(data[0][:, 1:], *data[1:], ids=[1, 2]), ValueError),
            (lambda: model.fit(data[0][:, 1:], *data[1:], ids=[1.0, 2.0]), InputError),
        ]:
            with pytest.raises(error):
                call()
        assert pickle.dumps(model) == before

    @pytest.mark.parametrize("change", ["forget", "forget and shrink", "add", "add and grow", "fit"])
    def test_an_interruption_at_any_step_leaves_the_model_wholly_before_or_after(self, change):
        ledger = self.ledger(110 if "shrink" in change else 40)
        X, y = self.draw(np.random.default_rng(0), 2)
        saved = pickle.dumps(ledger.model)
        call = {
            "forget": lambda model: model.forget([3, 4]),
            "forget and shrink": lambda model: model.forget(range(20, 110)),
            "add": lambda model: model.add(*given(X, y), ids=[3, "new"]),
            "add and grow": lambda model: model.add(*given(X, y), ids=[3, "long" * 2000]),
            "fit": lambda model: model.fit(*given(ledger.rows[:30, 1:], pick(ledger.y, slice(30)))),
        }[change]

        def seen(model):
            found = model.n_features_in_, model.fingerprint(), model.ids_.tolist()
            model.forget(7)
            return found, model.fingerprint()

        call(done := pickle.loads(saved))  # which also compiles what it needs
        allowed, model = [seen(pickle.loads(saved)), seen(done)], pickle.loads(saved)
        outcomes = []
        steps = steps_of(partial(call, model))
        for step in [*steps[: -1 : self.stride], steps[-1]]:
            model = pickle.loads(saved)
            interrupt(partial(call, model), step, MemoryError if step % 2 else KeyboardInterrupt)
            outcomes.append(allowed.index(seen(model)))
        assert outcomes == sorted(outcomes)
        assert set(outcomes) == {0, 1}

    def test_calls_from_several_threads_act_as_if_taken_in_turn(self):
        ledger = self.ledger(400)
        model, (X, y) = ledger.model, self.draw(np.random.default_rng(0), 10)
        twin, probe, finished = copy.deepcopy(model), ledger.rows[:20], threading.Event()
        in_turn = [outputs(twin, probe)[0]]
        for id_ in range(15):
            twin.forget(id_)
            in_turn.append(outputs(twin, probe)[0])

        def read(check):
            while not finished.is_set():
                check()

        def predict():
            assert model.predict(probe).tolist() in in_turn

        def verify():
            assert pickle.loads(pickle.dumps(model)).verify()

        def run(readers, writers):
            finished.clear()
            with ThreadPoolExecutor(8) as pool:
                reading = [pool.submit(read, reader) for reader in readers]
                try:
                    list(pool.map(list, writers))
                finally:
                    finished.set()
            for future in reading:
                future.result()

        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        try:
            run([predict, predict], [map(model.forget, range(15))])
            adding = (model.add(*given(X[[n]], pick(y, [n])), ids=["new"]) for n in range(10))
            run([verify], [map(model.forget, range(15, 30)), map(model.forget, range(30, 45)), adding])
        finally:
            sys.setswitchinterval(interval)
        twin.forget(range(15, 45))
        assert pickle.dumps(model) == pickle.dumps(twin.add(*given(X, y), ids=["new"] * 10))

    def test_a_prediction_does_not_wait_for_another(self):
        ledger = self.ledger(60)
        expected = ledger.model.predict(ledger.rows).tolist()

        reached = set()

        def predict_meanwhile(place):
            if place[0] not in reached and not place[0].co_filename.endswith("lock.py"):
                reached.add(place[0])
                assert pool.submit(ledger.model.predict, ledger.rows).result(timeout=60).tolist() == expected

        with ThreadPoolExecutor(1) as pool:
            watched(lambda: ledger.model.predict(ledger.rows), predict_meanwhile)
        assert len(reached) > 3

    def test_forgetting_by_position_warns_if_the_data_had_an_index(self):
        X, y = self.draw(np.random.default_rng(0), 60)
        frame = pd.DataFrame(X, index=np.arange(60)[::-1])
        model = self.make().fit(*given(frame, y))
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*positions")
            for same in (model, pickle.loads(pickle.dumps(model))):
                with pytest.raises(UserWarning, match=r"ids=X\.index"):
                    same.forget(3)
            assert len(model.ids_) == 60
            model.fit(*given(frame, y), ids=frame.index).forget(3)
            model.fit(*given(frame.reset_index(drop=True), y)).forget(3)

    def test_a_notebook_shows_no_ids(self):
        model = self.ledger(60, [f"person{number}" for number in range(60)]).model
        for shown in (model, make_pipeline(model)):
            assert "person" not in estimator_html_repr(shown) + repr(shown)

    def test_metadata_routing(self):
        X, y = self.draw(np.random.default_rng(0), 90)
        ids = [f"c{number}" for number in range(90)]
        with sklearn.config_context(enable_metadata_routing=True):
            pipeline = make_pipeline(FunctionTransformer(), self.make()).fit(X, y, ids=ids)
            assert pipeline.score(X, y) == pipeline[-1].score(X, y)
            search = GridSearchCV(pipeline, {"functiontransformer__validate": [False]}, cv=2, error_score="raise")
            assert search.fit(X, y, ids=ids).best_estimator_[-1].ids_.tolist() == ids
