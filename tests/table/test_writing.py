"""An output is what its name says."""

import csv
import gzip
import io
import json
from datetime import datetime

import openpyxl
import pyarrow as pa
import pytest

from delible import InputError
from delible.readers.files import CODECS, named_file
from delible.readers.sources import file_format
from delible.table.schema import Schema
from delible.table.writing import check_output_name, write_table
from tests.table.support import intake, records, saved

SCHEMA = Schema("=id", {"b": "boolean", "c": "category", "d": "date", "n": "number"})
ROWS = {
    "=id": ["007", "=1+1", "-5", "@é"],
    "b": [True, False, None, True],
    "c": ['a,"b"\nc', "+SUM(A1)", None, "<r>x</r>"],
    "d": [datetime(2024, 1, 31), datetime(2024, 1, 31, 1, 2, 3, 500_000), None, datetime(1850, 1, 1)],
    "n": [1.234, 5, -2.345, 9.876],
}
BATCH = pa.record_batch(ROWS, schema=SCHEMA.arrow)
FORMATS = {
    **dict.fromkeys(["-", "t.csv", "t.TSV", "t.out", *(f"t.csv{suffix}" for suffix in CODECS)], "text"),
    **dict.fromkeys(["t.json", "t.jsonl", "t.ndjson.gz"], "JSON"),
    **{"t.parquet": "Parquet", "t.feather": "Arrow", "t.arrows": "Arrow", "t.xlsx": "workbook"},
}


def written(name, batches=(BATCH[:1], BATCH[:0], BATCH[1:]), **options):
    stream = io.BytesIO()
    assert write_table(stream, name, SCHEMA.arrow, iter(batches), **options) == sum(map(len, batches))
    return stream.getvalue()


@pytest.mark.parametrize("name", FORMATS)
def test_records_come_back(tmp_path, name):
    file = named_file(saved(tmp_path, written(name, records=True), name))
    assert (file_format(file), file.codec) == (FORMATS[name], CODECS.get(file.path.suffix))
    assert records(intake(file.path, "=id").conform("=id", SCHEMA, False)) == ROWS


@pytest.mark.parametrize(("as_records", "mark"), [(False, "'"), (True, "\ufeff")])
def test_text_stays_text_in_csv(caplog, as_records, mark):
    text = gzip.decompress(written("t.tsv.gz", records=as_records)).decode("utf-8-sig")
    rows = list(csv.reader(io.StringIO(text), delimiter="\t"))
    assert [row[0] for row in rows] == [f"{mark}=id", "007", f"{mark}=1+1", "-5", f"{mark}@é"]
    assert rows[2][2] == f"{mark}+SUM(A1)"
    assert "3 cells would run as a formula" in caplog.text


def test_text_stays_text_in_a_workbook():
    sheet = openpyxl.load_workbook(io.BytesIO(written("t.xlsx"))).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s") for text in ["=id", *ROWS["=id"]]]


def test_no_rows():
    assert json.loads(written("t.json", [])) == []
    assert written("t.jsonl", []) == b""


def test_too_many_rows_for_a_sheet():
    with pytest.raises(InputError, match="at most 1,048,575 rows"):
        written("t.xlsx", [BATCH.take([0] * 1024)] * 1024)


@pytest.mark.parametrize("name", ["t.xls", "t.ods", "t.csv.zip", "t.parquet.gz", "t.csv.gz.gz", "t.html"])
def test_a_name_that_cannot_be_honoured(name):
    with pytest.raises(InputError, match="Cannot write"):
        check_output_name(name)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        *((one, one) for one in ["-5", "+5.25", "5-", "a=b"]),
        *((one, f"'{one}") for one in ["-", "-5.", "-.5", "-5.5.5", "+5-5", "-5.25x", "--5", "＝1"]),
        ("-5\n", '"\'-5\n"'),
    ],
)
def test_only_a_plain_number_may_start_with_a_sign(text, line):
    batch = pa.record_batch({"a": ["in, the same buffer", text]})[1:]
    write_table(stream := io.BytesIO(), "t.csv", batch.schema, [batch])
    assert stream.getvalue().decode() == f"a\n{line}\n"
