"""The list of the barred, and writing outputs."""

import hashlib
import hmac
import itertools
import os
import random

import numpy as np
import pyarrow as pa
import pytest

from delible import disk
from delible.evidence import watch
from delible.evidence.barred import Barred
from delible.evidence.key import Key
from delible.exact.ids import TEXT
from delible.exact.sha import hmac_starts, sha256
from delible.exact.spellings import other_forms, usual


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


def test_a_columns_hashes_are_the_standard_librarys_at_every_length():
    random, key = np.random.default_rng(0), bytes(range(32))
    texts = [
        "".join(map(chr, random.integers(128, size=length))) + "é" * (length % 7 == 3)
        for length in random.permutation(300).tolist()
    ]
    array = pa.array(["skipped", *texts], TEXT)[1:]
    assert sha256(array).tobytes() == b"".join(hashlib.sha256(text.encode()).digest() for text in texts)
    assert hmac_starts(key, array).tobytes() == b"".join(
        hmac.digest(key, text.encode(), "sha256")[:8] for text in texts
    )
    assert len(hmac_starts(key, array[:0])) == 0


def test_barred_values_are_found_among_many_in_any_of_their_forms():
    key, barred = Key(bytes(32)), ["kim@x.org", "İda@x.org", "user7@x.org"]
    watching = watch.Watch(key, Barred(), Barred.of(watch.hash_values(key, "email", barred)))
    given = ["KIM@x.org", " kim@x.org", "İDA@x.org", hashlib.sha256(b"kim@x.org").hexdigest().upper()]
    values = pa.array([*given, None, *(f"user{number}@x.org" for number in range(3000))], TEXT)
    assert sorted(watching.values_among("email", values)) == sorted([*given, "user7@x.org"])
    assert watching.values_among("phone", values) == []


@pytest.mark.parametrize("logs_forms", [True, False])
def test_ruling_out_many_ids_at_once_finds_the_same_people(monkeypatch, logs_forms):
    uuid, crm = "0a1b2c3d-0000-4000-8000-00000000000F", "0035g00000g2A2b"
    ids = ["".join(chars) for length in range(1, 5) for chars in itertools.product("013aAe.,- İ", repeat=length)]
    ids += [uuid, uuid.replace("-", ""), crm, usual(crm), "3000", "17850", "17850.0", "C-007x01", "c-7X1"]
    key, array = Key(bytes(32)), pa.array(ids, TEXT)
    for erased in (ids[::97] + ids[-8::2], ids[5::89] + ids[-9::2]):
        forms = other_forms(erased) if logs_forms else []
        watching = watch.Watch(key, Barred.of(key.pseudonyms(erased)), Barred.of(key.pseudonyms(forms)))
        quickly = watching.among(array)
        with monkeypatch.context() as patch:
            patch.setattr(watch, "_MANY", len(ids) + 1)
            assert quickly == watching.among(array)
        assert len(quickly) > len(erased)
