"""Every source gives the same records, and a damaged one gives none."""

import io
import itertools
import json
import lzma
import os
import pickle
import re
import shlex
import sqlite3
import subprocess
import sys
import uuid
import zipfile
from datetime import datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from delible import InputError, Store
from delible.readers import delimited
from delible.readers.id_lists import read_id_list
from delible.table.intake import Choices
from tests.readers.support import CSV, RIGHT, TABLE, arrow, ods, ods_row, packed, parquet, zipped
from tests.table.support import intake, read, records, saved

ROWS = TABLE.to_pylist()
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
EMPTY = "<table:table-cell/>"
SAME = {
    "t.jsonl": LINES,
    "sparse.jsonl": "\r\n\r\n".join(json.dumps({k: v for k, v in row.items() if v}) for row in ROWS).encode("utf-16"),
    "indented.json": "".join(json.dumps(row, indent=1) for row in ROWS),
    "list.json": json.dumps(ROWS, indent=1).encode("utf-8-sig"),
    "envelope.json": json.dumps({"count": 3, "data": ROWS}),
    "mixed.jsonl": LINES.replace(b'"7"', b"7").replace(b"1.5", b'"1.5"').replace(b"null", b"NaN"),
    "t.arrow": arrow(),
    "t.feather": arrow(compression="lz4", rows=1),
    "t.arrows": arrow(new=pa.ipc.new_stream, compression="zstd"),
    "no extension": parquet(),
    "t.parquet.gz": packed(parquet(), "gzip"),
    "t.jsonl.zst": packed(LINES, "zstd"),
    "t.csv.br": packed(CSV, "brotli"),
    "t.csv.xz": lzma.compress(CSV),
    **{codec: packed(CSV[:14], codec) + packed(CSV[14:], codec) for codec in ("bz2", "zstd", "lz4")},
    "t.zip": zipped({"a/t.csv": CSV, "__MACOSX/a/._t.csv": b"\0", "README.txt": "About"}),
    "parts.zip": zipped({"1.parquet": parquet(TABLE[:1]), "2.arrow": arrow(TABLE[1:])}),
    "t.ods": ods(ods_row(*RIGHT), *(ods_row(*(cell or EMPTY for cell in row.values())) for row in ROWS)),
}


def pipe_in(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("name", SAME)
def test_it_reads_the_same_as_a_table_and_as_a_list_of_ids(tmp_path, name):
    incoming = intake(path := saved(tmp_path, SAME[name], name)).infer("id", Choices(), False)
    assert records(incoming) == RIGHT
    assert read_id_list(path, "id") == RIGHT["id"]


@pytest.mark.parametrize("name", ["t.jsonl", "t.arrows", "no extension", "zstd", "t.zip", "t.ods"])
def test_it_can_be_piped_in_and_sent_to_a_worker(monkeypatch, name):
    pipe_in(monkeypatch, SAME[name])
    assert records(pickle.loads(pickle.dumps(intake("-", memory=0).infer("id", Choices(), False)))) == RIGHT


def test_a_pipe_with_a_name():
    out, into = os.pipe()
    os.write(into, CSV)
    os.close(into)
    assert read(f"/dev/fd/{out}") == RIGHT
    os.close(out)


def test_the_manuals_pipe_from_a_database(tmp_path):
    with sqlite3.connect(tmp_path / "shop.db") as shop:
        shop.execute("create table customers (customer_id text, spend real, visits integer)")
        shop.executemany("insert into customers values (?, ?, ?)", [(f"{n:03}", n / 4, n % 5) for n in range(20)])
    shop.close()
    manual = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
    export, fit = map(shlex.split, re.search(r"^sqlite3 .*", manual, re.MULTILINE)[0].split(" | "))
    try:
        rows = subprocess.run(export, cwd=tmp_path, capture_output=True, check=True).stdout
    except FileNotFoundError:
        pytest.skip("needs the sqlite3 command")
    subprocess.run([sys.executable, "-m", *fit], cwd=tmp_path, input=rows, check=True)
    assert sorted(Store(tmp_path / fit[-1]).predict()[0].to_pylist()) == [f"{n:03}" for n in range(20)]


def test_polars():
    frame = pl.DataFrame(RIGHT)
    texts = frame.cast({"x": pl.String, "id": pl.Categorical, "city": pl.Enum(["Zürich"])})
    for source in (frame, frame.lazy(), texts, pl.concat([texts[:1], texts[1:]], rechunk=False)):
        assert read(source) == RIGHT
    blank = pl.concat([frame, pl.DataFrame({"x": [1.0]})], how="diagonal")
    assert read(blank, skip_blank_ids=True) == RIGHT
    with pytest.raises(InputError, match="blank id"):
        read(blank)


def test_uuids_are_their_usual_text(tmp_path):
    ids = [uuid.UUID(int=n << 100) for n in range(3)]
    raw = pa.array([one.bytes for one in ids], pa.binary(16))
    tables = [pa.table({"id": column, "x": [1, 2, 3]}) for column in (raw, raw.cast(pa.uuid()))]
    for source in (*tables, saved(tmp_path, parquet(tables[1])), pd.DataFrame({"id": ids, "x": [1, 2, 3]})):
        assert read(source)["id"] == list(map(str, ids))


def test_json_keeps_long_ids_whole_and_leaves_out_nested_values(tmp_path):
    rows = [{"id": 2**70 + n, "x": n, "more": {f"k{n}": 1}} for n in range(3)]
    assert read(saved(tmp_path, json.dumps(rows))) == {"id": [str(2**70 + n) for n in range(3)], "x": [0, 1, 2]}


def test_a_pandas_index_that_is_only_in_the_metadata(tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame({"x": [1, 2, 3]}, pd.RangeIndex(10, 16, 2, name="id")))
    for content in (parquet(table, row_group_size=2), arrow(table)):
        assert read(saved(tmp_path, content)) == {"id": ["10", "12", "14"], "x": [1, 2, 3]}
    with pytest.raises(InputError, match="no column 'id'"):  # it no longer says whose the rows are
        read(saved(tmp_path, parquet(table[1:])))


def test_sparks_timestamps_do_not_overflow(tmp_path):
    moments = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 31, 12)]
    content = parquet(pa.table({"id": [1, 2, 3], "x": moments}), use_deprecated_int96_timestamps=True)
    assert read(saved(tmp_path, content))["x"] == moments


def flipped(data, part):
    at = data.index(part)
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


REFUSED = {
    "CRC": flipped(parquet(write_page_checksum=True, compression="none", write_statistics=False), b"007"),
    "Bad CRC": flipped(zipped({"t.csv": CSV}, zipfile.ZIP_STORED), b"007"),
    "not a readable Arrow": arrow()[:-20],
    "Invalid UTF8": arrow().replace(b"007", b"\xff07"),
    **{f"incomplete {codec}": packed(CSV, codec)[:-3] for codec in ("bz2", "zstd", "lz4")},
    "line 3: the JSON is not valid": LINES[:-5],
    "line 2: .*one key twice": LINES.replace(b'"id": "7"', b'"id": "7", "id": "8"'),
    "JSON is not valid": '{"a":' * 10**5,
    "orient='records'": pd.DataFrame(RIGHT).to_json(),
    "one JSON object for each row": "[[1, 2], [3, 4]]",
    "Delta format": zipped({"t/_delta_log/0.json": "{}", "t/0.parquet": parquet()}),
    "holds no tables, only 'a.pdf'": zipped({"a.pdf": "%PDF"}),
    "row 1: .*than a date": parquet(pa.table({"id": [1, 2], "x": pa.array([2**31 - 1, 0], pa.date32())})),
}


@pytest.mark.parametrize("message", REFUSED)
def test_it_gets_a_message(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, REFUSED[message]))


@pytest.mark.parametrize("name", ["t.jsonl", "t.JSON", "t.ndjson.gz"])
@pytest.mark.parametrize("above", ["# May\n", "// a, b\r\n\r\n", "Connected to the warehouse.\n["])
def test_words_above_json_rows_do_not_make_each_line_an_id(tmp_path, name, above):
    for attempt in (read, lambda path: read_id_list(path, "id")):
        with pytest.raises(InputError, match="line 1: the JSON is not valid"):
            attempt(saved(tmp_path, above.encode() + LINES, name))
    assert read(saved(tmp_path, CSV, name)) == RIGHT


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ('Smith, John\nBoise, ID\n"jo e"@example.org\n', ["Smith, John", "Boise, ID", '"jo e"@example.org']),
        ('id\nSmith, John\n"Doe, ""J"""\n', ["Smith, John", 'Doe, "J"']),
        ("Requests in May\n\nwhen;ID;why\n1;a;x\n2;b\n", ["a", "b"]),
        ("id,why\n", []),
        ('["a", 7]', ["a", "7"]),
        ("{0a1b}\n{0a1c}\n", ["{0a1b}", "{0a1c}"]),
    ],
)
def test_id_lists(monkeypatch, content, ids):
    pipe_in(monkeypatch, content.encode())
    assert read_id_list(Path("-"), "id") == ids


@pytest.mark.parametrize(("content", "notice"), [("May\nid\na", "like a header"), ("mail,why\na,x", "whole line")])
def test_a_doubtful_list_loses_no_line_and_gets_a_notice(tmp_path, caplog, content, notice):
    assert read_id_list(saved(tmp_path, content), "id") == content.split("\n")
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [("id,why\na,x\n,y\n", "line 3: the id is blank"), ("1.2E+15", "round"), ('{"error": "x"}', "no column")],
)
def test_id_lists_that_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match="is a folder"):
        read_id_list(tmp_path, "id")
    with pytest.raises(InputError, match=message):
        read_id_list(saved(tmp_path, content), "id")


def test_the_quick_look_at_quotes_agrees_with_the_pattern(monkeypatch):
    blocks = [bytes(chars) + b"\n" for length in range(8) for chars in itertools.product(b'",\n ', repeat=length)]
    plain = [block for block in blocks if b'"' in block and delimited._has_only_whole_cells_quoted(block, ",")]
    monkeypatch.setattr(delimited, "_has_only_whole_cells_quoted", lambda *_: False)
    assert len(plain) > 1000
    assert [block for block in plain if delimited._closed_until(block, ",") != len(block)] == []
