"""One id in two common spellings is a lookalike, and the quick filter for lookalikes never hides one."""

import itertools
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from delible import Store
from delible.evidence.barred import Barred
from delible.evidence.key import Key
from delible.evidence.watch import Watch
from delible.exact.ids import TEXT
from delible.exact.spellings import forms, loose, other_forms, roundings
from delible.store.records import lookalikes
from tests.store.support import failed

UUID = "0b9e1c2a-00f4-4d6e-8a01-5c3d2e1f0a9b"
SAME = [
    ("0035g00000g2A2b", "0035g00000g2A2bAAE"),
    ("001Hs00002xYzAb", "001HS00002XYZABIAK"),
    ("3000", "3e3"),
    ("10500", "1.05E4"),
    ("17850", "1.785000000000000000e+004"),
    ("1234567", "1.234.567"),
    ("12000", "12.000"),
    ("41", "41L"),
    ("42", "#42"),
    ("43", "np.int64(43)"),
    ("0044", '="0044"'),
    ("C45", "b'C45'"),
    ("C46", "['C46']"),
    ("C-47", "\uff23\u2011\uff14\uff17"),
    ("123456789", "123-45-6789"),
    ("8501011234", "850101-1234"),
    ("52998224725", "529.982.247-25"),
    ("(555) 123-4567", "555.123.4567"),
    ("4915112345678", "+49 (0)151 12345678"),
    ("ann@example.org", "Ann Lee <Ann@example.org>"),
    ("bo+1@example.org", "mailto:bo%2B1%40example.org"),
    ("507f1f77bcf86cd799439011", 'ObjectId("507f1f77bcf86cd799439011")'),
    ("0x52908400098527886e0f7030069857d2e4169ee7", "52908400098527886E0F7030069857D2E4169EE7"),
    ("100-00-0100", "1.000001E8"),
    (UUID, UUID.replace("-", "")),
    (UUID.replace("0b", "1b"), f"{{{UUID.replace('0b', '1b').upper()}}}"),
    (UUID.replace("0b", "2b"), "0x" + UUID.replace("0b", "2b").replace("-", "").upper()),
]
ROUNDED = [
    ("1234567890123456789", "1234567890123450000"),
    ("2234567890123456789", "2234567890123456768"),
    ("3234567890123456789", "3.2345678901234570e18"),
    ("4999999999999999999", "5000000000000000000"),
]


def test_the_filter_hides_no_pair_of_spellings():
    wrappings = ["{}", "{}.0", "#{}", "0x{}", "{{{}}}", "+{}", "b'{}'", '="{}"', "{}L"]
    bare = [id_ for pair in SAME + ROUNDED for id_ in pair if id_.isascii() and id_.replace("-", "").isalnum()]
    ids = sorted({*itertools.chain(*SAME), *(one.format(id_) for id_ in bare for one in wrappings)})
    spelled = {id_: forms(id_) for id_ in ids}
    kept = {id_: forms(id_) | roundings(id_) for id_ in ids}
    owners, outlines = lookalikes._stored_outlines(pa.array(ids, TEXT))
    for id_ in ids:
        near = owners.filter(np.isin(outlines, lookalikes._wanted_outlines([id_]), kind="sort")).to_pylist()
        alike = {one for one in ids if spelled[id_] & kept[one] or kept[id_] & spelled[one]}
        assert alike <= set(near), id_


def store_of(folder, ids):
    return Store.create(folder / "store", {"id": list(ids), "x": list(range(len(ids)))}, id="id", k=2)


@pytest.mark.parametrize("step", [1, -1])
def test_nobody_is_called_absent_who_is_stored_in_another_spelling(tmp_path, step):
    stored, asked = zip(*(pair[::step] for pair in SAME + ROUNDED), strict=True)
    store = store_of(tmp_path, stored)
    for own, other in zip(stored, asked, strict=True):
        assert repr(own) in failed(store.verify(absent=[other]))["absent"]


@pytest.mark.parametrize("step", [1, -1])
def test_an_update_keeps_out_an_erased_id_in_another_spelling(tmp_path, step):
    stored, later = zip(*(pair[::step] for pair in SAME), strict=True)
    (store := store_of(tmp_path, [*stored, "a", "b"])).forget(stored)
    assert store.update({"id": list(later), "x": [0] * len(later)})["skipped_erased"] == len(later)


@pytest.mark.parametrize(
    "pair",
    [
        ("0035g00000g2A2bAAE", "0035g00000g2A2BAAU"),
        ("0035g00000g2A2b", "0035g00000g2A2BAAU"),
        ("123456789012345678", "123456789012345679"),
        ("1-23", "12-3"),
        ("12-345678", "123-45678"),
        ("10.11.111.22", "10.111.11.22"),
        ("1.5", "15"),
        ("-5", "5"),
        ("1.234e2", "123"),
    ],
)
def test_neighbours_are_no_lookalikes(pair):
    assert not forms(pair[0]) & forms(pair[1])


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("pair", [("C007", "c7.0"), *SAME[:1], ("3000", "3e3"), (UUID, UUID.replace("-", ""))])
def test_a_log_of_an_earlier_release_is_still_understood(pair, step):
    (erased, later), key = pair[::step], Key(bytes(32))
    logged = {loose(erased)} - {erased}
    assert logged <= set(other_forms([erased]))
    watch = Watch(key, Barred.of(key.pseudonyms([erased])), Barred.of(key.pseudonyms(logged)))
    assert watch.among(pa.array([erased, later, "other"], TEXT)) == {erased: True, later: False}


def test_ids_of_one_loose_form_have_one_outline():
    ids = ["".join(chars) for length in range(1, 6) for chars in itertools.product("01aAiİ.,- \u00a0", repeat=length)]
    ids = pa.array([id_ for id_ in ids if "İ" not in id_[1:]], TEXT)
    outlines = defaultdict(set)
    for form, outline in zip(map(loose, ids.to_pylist()), lookalikes._outlines(ids).tolist(), strict=True):
        outlines[form].add(outline)
    assert [form for form, some in outlines.items() if len(some) > 1] == []
    assert len(set(lookalikes._outlines(pa.array(list(map(str, range(5000))), TEXT)))) == 5000
