"""What a folder's layout says is read, and what is passed over gets a notice."""

import json
import struct
import sys
import zlib
from datetime import datetime

import deltalake
import pyarrow as pa
import pytest

from delible import InputError
from tests.readers.support import CSV, RIGHT, TABLE, parquet, tree, zipped
from tests.table.support import read, saved


def by_id(records):
    return sorted(zip(*records.values(), strict=True))


def part(*ids):
    return parquet(pa.table({"id": ids, "x": [float(ord(one)) for one in ids]}))


def test_partitions_are_columns_of_text(tmp_path):
    parts = {
        "_zone=007/city=S%C3%A3o%20Paulo/000000_0": part("a"),
        "_zone=7/city=__HIVE_DEFAULT_PARTITION__/0.parquet": part("b"),
        "_zone=7/city=a%2Fb/0.csv": "id,x\nc,99\n",
    }
    right = {"id": ["a", "b", "c"], "_zone": ["007", "7", "7"], "city": ["São Paulo", None, "a/b"], "x": [97, 98, 99]}
    folder = tree(tmp_path / "t", parts)
    assert read(folder) == read([folder / name for name in parts]) == read(saved(tmp_path, zipped(parts))) == right


def test_a_partition_that_the_files_hold_too(tmp_path):
    assert read(tree(tmp_path, {"city=other/0.parquet": parquet()})) == RIGHT


def test_what_is_passed_over_gets_a_notice(tmp_path, caplog):
    litter = dict.fromkeys(["_SUCCESS", ".DS_Store", "._t.csv", ".t.csv.crc", "~$t.xlsx"], "")
    folder = tree(tmp_path / "t", {"t.csv": CSV, "_old/t.csv": CSV, "meta.json": "{}", "t.zip": "", **litter})
    (folder / "more").symlink_to(tree(tmp_path / "elsewhere", {"u.csv": CSV}))
    assert read(folder) == RIGHT
    assert "did not read '_old/t.csv', 'meta.json', 'more', 't.zip'." in caplog.text


@pytest.mark.parametrize(("other", "notice"), [("t.parquet", "several formats"), ("_committed_1", "superseded")])
def test_files_that_may_count_twice_get_a_notice(tmp_path, caplog, other, notice):
    read(tree(tmp_path, {"t.csv": CSV, other: parquet()}))
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ([".DS_Store"], "", "is empty"),
        ([".hoodie/hoodie.properties", "0.parquet"], "", "Hudi"),
        (["t/metadata/v1.metadata.json", "t/data/0.parquet"], "", "Iceberg"),
        (["metadata/v1.metadata.json", "data/0.parquet"], "data", "Iceberg"),
        (["_delta_log/0.json", "a=1/0.parquet"], "a=1/0.parquet", "Delta format"),
        (["_delta_log/0.json", "0.parquet"], "", "not a readable Delta"),
    ],
)
def test_folders_that_are_refused(tmp_path, files, given, message):
    with pytest.raises(InputError, match=message):
        read(tree(tmp_path, dict.fromkeys(files, parquet())) / given)


def test_people_deleted_from_a_delta_table_stay_deleted(tmp_path):
    path = tmp_path / "my lake" / "t"
    deltalake.write_deltalake(path, TABLE, partition_by=["city"])
    deltalake.write_deltalake(path, pa.table({"id": ["z"], "city": ["A b"], "x": [0.0]}), mode="append")
    deltalake.DeltaTable(path).delete("id = '007'")
    assert by_id(read(path)) == by_id(read(path.parent)) == [("7", None, None), ("NA", "Zürich", 3), ("z", "A b", 0)]
    with pytest.raises(InputError, match="Name the column of ids"):
        read(path, None)


def delta_table(folder, content, types, protocol, add):
    fields = [{"name": name, "type": type_, "nullable": True, "metadata": {}} for name, type_ in types.items()]
    described = {"schemaString": json.dumps({"type": "struct", "fields": fields}), "configuration": {}}
    file = {"path": "0.parquet", "size": len(content), "modificationTime": 1, "dataChange": True, "partitionValues": {}}
    log = [
        {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2} | protocol},
        {"metaData": {"id": "t", "format": {"provider": "parquet", "options": {}}, "partitionColumns": []} | described},
        {"add": file | add},
    ]
    return tree(folder, {"0.parquet": content, f"_delta_log/{0:020}.json": "\n".join(map(json.dumps, log))})


def test_a_deletion_vector_is_honoured(tmp_path):
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 1)  # a Roaring bitmap of the second row
    path = saved(tmp_path, struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)), "_v")
    vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
    features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("deletionVectors",))
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7} | features
    add = {"deletionVector": vector | {"cardinality": 1}, "stats": '{"numRecords": 3}'}
    assert read(delta_table(tmp_path, part(*"abc"), {"id": "string", "x": "double"}, protocol, add))["id"] == ["a", "c"]


def test_sparks_timestamps_in_a_delta_table(tmp_path):
    moments = [datetime(9999, 12, 31), datetime(2024, 1, 31)]
    content = parquet(
        pa.table({"id": ["a", "b"], "x": moments}), use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read(delta_table(tmp_path, content, {"id": "string", "x": "timestamp"}, {}, {}))["x"] == moments


def test_a_delta_table_without_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"needs deltalake.*\[delta\]"):
        read(tree(tmp_path, {"_delta_log/0.json": "", "0.parquet": parquet()}))
