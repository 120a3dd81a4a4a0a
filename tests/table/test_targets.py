"""The target is always kept, as classes or as amounts."""

import pytest

from delible import InputError
from delible.table.intake import Choices
from delible.table.schema import Schema
from tests.table.support import intake, read, records, saved


def table(folder, cells, name="y"):
    return saved(folder, f"id,x,{name}\n" + "".join(f"p{n},{n}.5,{cell}\n" for n, cell in enumerate(cells)))


@pytest.mark.parametrize(
    ("cells", "task", "kind", "values"),
    [
        (["0", "1", "1.0", "", "NA"], None, "category", ["0", "1", "1", None, None]),
        (["Yes", "No", "?", "No"], None, "category", ["Yes", "No", None, "No"]),
        (["EU", "NA", "EU", ""], None, "code", ["EU", "NA", "EU", None]),
        (["same", "same"], None, "category", ["same", "same"]),
        (["1", "2", "3", ""], None, "number", [1, 2, 3, None]),
        (["1", "2", "3.0"], "classification", "category", ["1", "2", "3"]),
        (["0", "1", "0"], "regression", "number", [0, 1, 0]),
        (["01", "02", "03"], "regression", "number", [1, 2, 3]),
    ],
)
def test_its_kind_is_its_task(tmp_path, cells, task, kind, values):
    incoming = intake(table(tmp_path, cells)).infer("id", Choices(target="Y", task=task), False)
    assert (incoming.target, incoming.schema.kinds) == ("y", {"x": "number", "y": kind})
    assert records(incoming)["y"] == values


def test_later_rows_join_the_same_classes(tmp_path):
    schema = Schema("id", {"y": "category"})
    for data in (table(tmp_path, ["1.0"]), {"id": "a", "y": "1.0"}, {"id": "a", "y": 1.0}):
        assert records(intake(data).conform("id", schema, False, "y"))["y"] == ["1"]


def test_it_is_kept_beside_listed_columns(tmp_path):
    assert list(read(table(tmp_path, "aab"), choices=Choices(["x"], target="y"))) == ["id", "x", "y"]


def test_one_that_looks_like_an_id_gets_a_notice(tmp_path, caplog):
    assert read(table(tmp_path, range(30), "order_id"), choices=Choices(target="order_id"))["order_id"][-1] == 29
    assert "target 'order_id' looks like an id" in caplog.text


@pytest.mark.parametrize(
    ("cells", "choices", "message"),
    [
        (["2024-01-01", "2024-01-02"], {}, "holds dates"),
        ([f"note {n}" for n in range(30)], {}, "free text"),
        ([f"c{n % 201}" for n in range(900)], {}, "more than 200"),
        (range(300), {"task": "classification"}, "more than 200"),
        (["", "NA"], {}, "nothing to learn"),
        ("aab", {"task": "regression"}, "needs numbers"),
        ("aab", {"task": "ranking"}, "classification or regression"),
        ("aab", {"columns": ["x", "y"]}, "is the target"),
        ("aab", {"exclude": ["y"]}, "is the target"),
        ("aab", {"exclude": ["id"]}, "is the id"),
        ("aab", {"exclude": ["x"]}, "No column is left"),
        ("aab", {"target": "id"}, "both the id and the target"),
    ],
)
def test_targets_that_are_refused(tmp_path, cells, choices, message):
    with pytest.raises(InputError, match=message):
        read(table(tmp_path, cells), choices=Choices(**{"target": "y"} | choices))
