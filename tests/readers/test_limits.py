"""A small file that unpacks to gigabytes is refused, in a process that could not hold them."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from tests.readers.support import XLS, arrow, ods, ods_cell, ods_row, packed, parquet, tree, zipped

CAPPED = """
import re, resource, sys
from pathlib import Path
import pandas
from delible import InputError, Reading
from delible.readers import workbook
from delible.readers.sources import expand, open_source
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sorted(Path(sys.argv[1]).iterdir()):
    used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
    resource.setrlimit(resource.RLIMIT_DATA, (used + 400 * 2**20, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    try:
        for file in expand(path):
            [len(chunk) for piece in open_source(file, Reading(), []).pieces for chunk in piece.chunks()]
        print(path.name, "was read")
    except InputError as error:
        print(error)
"""


def bombs():
    long, zeros = "a" * 2**20, np.zeros(2000, np.int32)
    repeated = pa.DictionaryArray.from_arrays(zeros, [long])
    nested = pa.ListArray.from_arrays([0, 2000], repeated)
    views = pa.array([long], pa.string_view()).buffers()
    views[1] = pa.py_buffer(views[1].to_pybytes()[:16] * 2000)
    shared = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "write_statistics": False}
    many = 'table:number-columns-repeated="1000"'
    sheet = "".join(f'<row><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(1, 2000))
    return {
        "t.xlsx": zipped({"xl/workbook.xml": "<a/>", "xl/sharedStrings.xml": f"<si>{long}", "xl/worksheets/1": sheet}),
        "dictionary.parquet": parquet(pa.table({"x": repeated}), store_schema=False),
        "nested.parquet": parquet(pa.table({"x": nested}), store_schema=False),
        "prefixes.parquet": parquet(
            pa.table({"x": pa.chunked_array([pa.array([long[: 2**17]] * 64)] * 20)}), compression="zstd", **shared
        ),
        "dictionary.arrow": arrow(pa.table({"x": repeated}), compression="zstd"),
        "views.arrow": arrow(pa.table({"x": pa.Array.from_buffers(pa.string_view(), 2000, views)}), compression="zstd"),
        "zeros.arrow": arrow(pa.table({"x": np.zeros(2**26)}), compression="zstd"),
        "nulls.arrow": arrow(pa.table({"x": pa.Array.from_buffers(pa.null(), 2**30, [None])})),
        "t.jsonl.zst": packed(b'{"id": 1}\n' * 2**20, "zstd") * 200,
        "t.csv.bz2": packed(b"1," + b"2" * 2**14 + b"\n", "bz2") * 2**14,
        "sparse.jsonl": "".join(f'{{"k{n % 5000}": 1}}\n' for n in range(10**5)),
        **{name: (XLS / name).read_bytes() for name in ("far-cell.xls", "one-text-in-each-cell.xls.gz")},
        "far.ods": ods(
            ods_row("<table:table-cell/>", more='table:number-rows-repeated="40000"'), ods_row(ods_cell(1, more=many))
        ),
        "t.zip": zipped({"t.csv": bytes(2**26 + 1)}),
        "cells.ods": ods(ods_row(ods_cell(1, more=many), more='table:number-rows-repeated="1000000"')),
        "texts.ods": ods(ods_row(ods_cell(long[:10_000], more=many), more='table:number-rows-repeated="1000"')),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_each_is_refused_within_a_cap_on_memory_and_time(tmp_path):
    folder = tree(tmp_path, bombs())
    said = subprocess.run([sys.executable, "-c", CAPPED, folder], capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    assert [line for line in said.stdout.splitlines() if "the limit" not in line] == []
    assert said.stdout.count("the limit") == len(list(folder.iterdir()))
