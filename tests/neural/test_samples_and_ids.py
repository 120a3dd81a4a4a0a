"""Every part of a sample reaches the model, the right person is erased, and the erased stay erased."""

import multiprocessing
from collections import OrderedDict, namedtuple
from dataclasses import replace

import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import Subset, TensorDataset

from delible import InputError, UnknownIdError, neural
from delible.neural.commands.loading import open_dataset, open_recipe
from delible.neural.data.samples import leaves
from delible.neural.training.calling import placed
from tests.neural.support import SMALL, digest, points, small

QUICK = replace(SMALL, epochs=1)
RETRAIN = {"method": "retrain", "recipe": QUICK}


def rows(**columns):
    return [
        {"x": x, "label": y} | {name: make(at) for name, make in columns.items()}
        for at, (x, y) in enumerate(points(40))
    ]


def trained_without(*positions):
    return digest(QUICK.fit(Subset(points(40), [at for at in range(40) if at not in positions])))


@pytest.fixture(scope="module")
def model():
    return QUICK.fit(points(40))


def test_an_id_key_is_the_id_and_not_the_position(model):
    data = rows(id=lambda at: 39 - at)
    assert digest(neural.unlearn(model, data, 3, **RETRAIN).model) == trained_without(36)
    with pytest.raises(UnknownIdError):
        neural.unlearn(model, rows(id=lambda at: f"u{at}"), 3)


def test_ids_by_the_name_of_a_key(model, caplog):
    data = rows(author=lambda at: at // 2)
    assert digest(neural.unlearn(model, data, 3, ids="author", **RETRAIN).model) == trained_without(6, 7)
    assert not caplog.text.count("author")
    neural.unlearn(model, data, 3, **RETRAIN)
    assert "read as positions, though the samples have 'author'" in caplog.text
    with pytest.raises(InputError, match="no key 'autor'"):
        neural.unlearn(model, data, 3, ids="autor")


def test_the_erased_stay_erased_through_saving_loading_and_obfuscating(model, tmp_path):
    data = rows(id=lambda at: f"r{at}", author=lambda at: f"u{at // 2}")
    first = neural.unlearn(model, data, "u3", ids="author", epochs=3)
    neural.save_weights(neural.obfuscate(first.model, data, delta=1).model, tmp_path / "1.safetensors", first.to_dict())
    neural.load_weights(nn.DataParallel(loaded := small()), tmp_path / "1.safetensors")
    second = neural.unlearn(loaded, data, "r20", **RETRAIN).model
    assert digest(second) == trained_without(6, 7, 20)
    assert digest(neural.unlearn(second, data, "u0", ids="author", **RETRAIN).model) == trained_without(0, 1, 6, 7, 20)
    neural.save_weights(model, tmp_path / "0.safetensors")
    neural.load_weights(loaded, tmp_path / "0.safetensors")
    assert digest(neural.unlearn(loaded, data, "r20", **RETRAIN).model) == trained_without(20)


def test_an_earlier_position_is_not_used_on_a_shorter_dataset(model, caplog):
    first = neural.unlearn(model, points(40), 0, **RETRAIN).model
    second = neural.unlearn(first, Subset(points(40), range(1, 40)), 9, **RETRAIN).model
    assert digest(second) == trained_without(0, 10)
    assert "cannot be found" in caplog.text


class Several(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(6, 3)

    def forward(self, values, cat=None, pixel_mask=None):
        return self.head(values) + sum(one[:, None] for one in (cat, pixel_mask) if one is not None)


@pytest.mark.parametrize(("main", "other"), [("x", "cat"), ("pixel_values", "pixel_mask"), ("values", "cat")])
def test_every_key_that_the_model_takes_is_passed(main, other, caplog):
    model, inputs = Several(), points(5).tensors[0]
    data = [{main: row, other: 7, "label": 0, "note": "text"} for row in inputs]
    assert neural.logits(model, data).tolist() == (model.head(inputs) + 7).tolist()
    assert not caplog.text


@pytest.mark.parametrize(
    ("data", "notice"),
    [
        (rows(cat=lambda at: 1), "but not 'cat'"),
        (rows(target=lambda at: 1), "'label' is read as the label"),
        (TensorDataset(*points(40).tensors, torch.zeros(40).long()), "the second as the label"),
        ([(x, y, 1) for x, y in points(40)], "the second as the label"),
    ],
)
def test_a_part_that_is_left_out_gets_one_notice(model, data, notice, caplog):
    assert digest(QUICK.fit(data)) == digest(model)
    assert caplog.text.count(notice) == 1


@pytest.mark.parametrize(("classes", "last"), [(3, nn.Softmax(1)), (1, nn.Sigmoid())])
def test_a_final_softmax_or_sigmoid_is_undone(classes, last):
    inputs, labels = points().tensors
    data, bare = TensorDataset(inputs, labels.clamp(max=max(classes - 1, 1))), nn.Linear(6, classes)
    squashed = nn.Sequential(bare, last)
    results = [neural.unlearn(one, data, 3, lr=0.05) for one in (bare, squashed)]
    assert results[0].before == results[1].before
    torch.testing.assert_close(
        *(torch.tensor(neural.logits(one.model, data)).softmax(1) for one in results), atol=1e-4, rtol=0
    )


def test_logits_that_happen_to_lie_between_0_and_1_are_left_alone():
    model = nn.Sequential(nn.Linear(6, 4), nn.Sigmoid(), nn.Linear(4, 1))
    nn.init.constant_(model[2].weight, 0.1), nn.init.constant_(model[2].bias, 0.1)
    assert neural.logits(model, points())[:, 1:].tolist() == model(points().tensors[0]).tolist()


def test_linked_class_folders(tmp_path):
    for name in ("images/cat", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
        Image.new("RGB", (2, 2)).save(tmp_path / name / "1.png")
    (tmp_path / "images" / "dog").symlink_to(tmp_path / "elsewhere")
    assert neural.ImageFolder(tmp_path / "images").ids == ["cat/1.png", "dog/1.png"]
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "images")
    with pytest.raises(InputError, match="folder that holds it"):
        neural.ImageFolder(tmp_path / "images")


OWN_FILE = """
import torch
from delible.neural import Recipe
from torch.utils.data import default_collate
class Mine:
    def __len__(self):
        return 8
    def __getitem__(self, at):
        return torch.rand(6), at % 3
data = Mine()
recipe = Recipe(lambda: torch.nn.Linear(6, 3), 1, workers=1, collate=lambda rows: default_collate(rows))
"""


def test_a_recipes_file_serves_workers_that_are_spawned_by_a_daemon(tmp_path, monkeypatch):
    """That is how a Dask worker starts them."""
    (tmp_path / "own.py").write_text(OWN_FILE)
    recipe, data = open_recipe(f"{tmp_path}/own.py:recipe"), open_dataset(f"{tmp_path}/own.py:data", None)
    usual, method = digest(recipe.fit(data)), multiprocessing.get_start_method()
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        assert digest(recipe.fit(data)) == usual
    finally:
        multiprocessing.set_start_method(method, force=True)
    assert multiprocessing.current_process().daemon


def test_nested_inputs_are_converted_in_their_own_containers_and_listed_in_order():
    pair, (values, tokens) = namedtuple("Pair", "values tokens"), points(2).tensors
    inputs = [OrderedDict(z=pair(values, tokens), a=None), ("text", {"b": values})]
    moved = placed(inputs, torch.empty(0, dtype=torch.float64))
    assert [type(one) for one in (moved, *moved, moved[0]["z"])] == [list, OrderedDict, tuple, pair]
    for nested, dtype in ((moved, torch.float64), (inputs, torch.float32)):
        assert [getattr(one, "dtype", one) for one in leaves(nested)] == [dtype, torch.int64, None, "text", dtype]
