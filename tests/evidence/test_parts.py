"""The list of the barred, and writing outputs."""

import os
import random

import pytest

from delible import disk
from delible.evidence.barred import Barred


def test_the_barred_act_as_a_set_even_with_zero_bytes():
    chance = random.Random(0)
    names = [bytes(chance.choices([0, 1, 255], [8, 1, 1], k=16)).hex() for _ in range(60)]
    barred, twin = Barred(), set()
    for _ in range(200):
        some = chance.choices(names, k=chance.randrange(4))
        barred, twin = (
            (barred.plus(some), twin | {*some}) if chance.random() < 0.6 else (barred.minus(some), twin - {*some})
        )
        assert barred.pseudonyms() == sorted(twin)
        assert barred.holds(names).tolist() == [name in twin for name in names]


@pytest.mark.parametrize("nameless", [True, False])
def test_an_output_is_whole_or_as_it_was(tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "out.csv"

    def write(content, fail):
        with disk.output(path) as stream:
            stream.write(content)
            assert not [one for one in tmp_path.iterdir() if one.name.startswith(".")]
            if fail:
                raise KeyboardInterrupt

    for content in (b"first", b"second"):
        write(content, False)
        with pytest.raises(KeyboardInterrupt):
            write(b"half", True)
        assert {one: one.read_bytes() for one in tmp_path.iterdir()} == {path: content}
