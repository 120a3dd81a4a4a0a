"""The quick filter for lookalikes never hides one."""

import itertools
from collections import defaultdict

import pyarrow as pa

from delible.exact.ids import TEXT
from delible.store.records import lookalikes


def test_ids_of_one_loose_form_have_one_outline():
    ids = ["".join(chars) for length in range(1, 6) for chars in itertools.product("01aAiİ.,- \u00a0", repeat=length)]
    ids = pa.array([id_ for id_ in ids if "İ" not in id_[1:]], TEXT)
    outlines = defaultdict(set)
    for form, outline in zip(map(lookalikes.loose, ids.to_pylist()), lookalikes._outlines(ids).tolist(), strict=True):
        outlines[form].add(outline)
    assert [form for form, some in outlines.items() if len(some) > 1] == []
    assert len(set(lookalikes._outlines(pa.array(list(map(str, range(5000))), TEXT)))) == 5000
