"""Weights and image datasets."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import Subset

from delible import InputError, neural
from delible.neural.data.ids import ids_of
from tests.neural.support import digest, small


def test_weights_come_back_with_their_record_even_if_tied(tmp_path):
    def tied():
        model = nn.Sequential(nn.Conv2d(2, 2, 3), nn.Conv2d(2, 2, 3)).to(memory_format=torch.channels_last)
        model[1].weight = model[0].weight
        return model

    record = neural.save_weights(model := tied(), path := tmp_path / "m.safetensors", {"why": "a test"})
    other = tied()
    assert neural.load_weights(other, path) == record == json.loads((tmp_path / "m.safetensors.json").read_text())
    assert digest(other) == digest(model)
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match="damaged"):
        neural.load_weights(other, path)


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod."])
def test_wrappers_prefixes_are_ignored_on_both_sides(tmp_path, prefix):
    model = small()
    torch.save(
        {"epoch": 3, "state_dict": {prefix + name: one for name, one in model.state_dict().items()}}, tmp_path / "m.pt"
    )
    for wrap in (lambda inner: inner, nn.DataParallel):
        neural.load_weights(wrap(other := small()), tmp_path / "m.pt")
        assert digest(other) == digest(model)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (lambda: small()[:2].state_dict(), "missing: '4.weight'"),
        (lambda: small().append(nn.Linear(3, 3)).state_dict(), "not in the model: '5.weight'"),
        (lambda: small().state_dict() | {"4.bias": torch.zeros(9)}, "another shape: '4.bias'"),
        (lambda: small().state_dict() | {"4.bias": torch.full((3,), torch.nan)}, "NaN: '4.bias'"),
        (small, "no code in it will be run"),
    ],
)
def test_weights_that_do_not_fit_leave_the_model_alone(tmp_path, saved, message):
    torch.save(saved(), tmp_path / "m.pt")
    before = digest(model := small())
    with pytest.raises(InputError, match=message):
        neural.load_weights(model, tmp_path / "m.pt")
    assert digest(model) == before


def test_resnet18_has_the_usual_names_and_size():
    model = neural.ResNet18()
    assert sum(one.numel() for one in model.parameters()) == 11_689_512
    assert len(model.state_dict()) == 122
    assert {
        "bn1.running_var",
        "layer2.0.downsample.1.bias",
        "layer4.1.conv2.weight",
        "fc.bias",
    } < model.state_dict().keys()
    assert neural.ResNet18(10)(torch.zeros(2, 3, 32, 32)).shape == (2, 10)


def test_an_image_folder(tmp_path):
    for name in ("cat", "dog/old", ".git"):
        (tmp_path / name).mkdir(parents=True)
    Image.new("L", (8, 4), 255).save(tmp_path / "cat" / "1.PNG")
    Image.new("I;16", (4, 4), 51 * 256).save(tmp_path / "cat" / "2.png")
    (exif := Image.Exif())[274] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "dog" / "old" / "1.jpg", exif=exif)
    (tmp_path / "cat" / "._1.PNG").write_text("a resource fork")
    (tmp_path / "dog" / "x.jpg").write_text("not an image")
    images = neural.ImageFolder(tmp_path)
    assert (images.ids, images.labels) == (["cat/1.PNG", "cat/2.png", "dog/old/1.jpg", "dog/x.jpg"], [0, 0, 1, 1])
    assert [images[at][0].shape for at in (0, 2)] == [(3, 4, 8), (3, 8, 4)]
    assert [images[at][0].mean().item() for at in (0, 1)] == pytest.approx([1, 0.2])
    assert neural.ImageFolder(tmp_path, size=5, classes=["ant", "cat", "dog"])[0][1] == 1
    assert ids_of(Subset(images, [2, 0])) == ["dog/old/1.jpg", "cat/1.PNG"]
    with pytest.raises(InputError, match=r"'dog/x\.jpg' cannot be read"):
        images[3]


@pytest.mark.parametrize(
    ("paths", "more", "ids"),
    [([None] * 2, {}, ["0", "1"]), ("ab", {}, ["a", "b"]), ("ab", {"id": ["007", "7"]}, ["007", "7"])],
)
def test_parquet_in_the_hubs_layout(tmp_path, paths, more, ids):
    Image.new("RGB", (2, 2), "red").save(encoded := io.BytesIO(), "png")
    table = pa.table({"img": [{"bytes": encoded.getvalue(), "path": path} for path in paths], "label": [1, 0], **more})
    names = {"info": {"features": {"label": {"names": ["no", "yes"]}}}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(names)}), tmp_path / "t.parquet")
    images = neural.ParquetImages(tmp_path / "t.parquet")
    assert (images.ids, images.classes, images[0][1]) == (ids, ["no", "yes"], 1)
    assert images[0][0][:, 0, 0].tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="Its columns are 'img'"):
        neural.ParquetImages(tmp_path / "t.parquet", label="fine_label")
