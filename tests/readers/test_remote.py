"""Data from PostgreSQL, SQLite and S3."""

import socket
import sqlite3
import traceback
from contextlib import closing, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

from delible import Store
from delible.errors import InputError
from delible.readers import limits
from delible.readers.files import File
from delible.readers.id_lists import read_id_list
from delible.readers.reading import Reading
from delible.readers.remote import postgresql as postgresql_reader
from delible.readers.remote import s3, sqlite
from delible.readers.sources import expand, open_source
from tests.readers.support import CSV, packed, parquet, zipped
from tests.store.support import customers, files, holders, run, run_json

PEOPLE = customers(40).assign(email=lambda rows: rows.id + "@example.com")[["id", "spend", "visits", "city", "email"]]


def read(address, query=None):
    columns = {}
    for source in expand(address, query):
        for chunk in (chunk for piece in open_source(source, Reading(), []).pieces for chunk in piece.chunks()):
            for name, cells in chunk.columns.items():
                columns.setdefault(name, []).extend(cells.values.to_pylist())
    return columns


def refusal(*arguments):
    """All that a traceback would print."""
    with pytest.raises(InputError) as raised:
        read(*arguments)
    return "".join(traceback.format_exception(raised.value))


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a b?#%41.db", isolation_level=None)) as connection:
        connection.execute("pragma synchronous = off")
        yield f"sqlite:///{tmp_path}/a b?#%41.db", connection


@pytest.fixture(params=["postgresql", "sqlite", "s3"])
def holding(request, monkeypatch):
    """A function that puts rows in the source, and gives the arguments that read them. Each is read once."""
    kind, given, reads = request.param, [], []
    address, handle = request.getfixturevalue({"sqlite": "database", "s3": "bucket"}.get(kind, kind))
    module = {"postgresql": postgresql_reader, "sqlite": sqlite, "s3": s3}[kind]
    reader = getattr(module, f"read_{kind}")
    monkeypatch.setattr(module, f"read_{kind}", lambda *arguments: reads.append(1) or reader(*arguments))

    def hold(rows):
        given.append(name := f"t{len(given)}")
        if kind == "s3":
            handle({f"{name}.csv": rows.to_csv(index=False).encode()})
            return [f"{address}/{name}.csv"]
        values = ", ".join(map(str, rows.itertuples(index=False, name=None)))
        script = f"create table {name} (id text, spend numeric(9, 2), visits int, city text, email text); "
        getattr(handle, "executescript", handle)(f"{script}insert into {name} values {values}")
        return [address, "--query", f"select * from {name} -- all of it\n;"]

    yield hold
    assert len(reads) == len(given)


def test_every_verb_reads_each_source_once_and_as_it_would_a_file(tmp_path, holding):
    folder, out = tmp_path / "stores", tmp_path / "out.csv"
    store, options = folder / "segments", ["--id", "id", "-k", 2, "--exclude", "email"]
    run("init", folder)
    said = run("fit", *holding(PEOPLE[:20]), *options, "--store", store).output
    said += run("add", store, *holding(PEOPLE[20:30])).output
    said += run("update", store, *holding(PEOPLE[25:])).output
    assert run_json("link", folder, *holding(PEOPLE), "--id", "id", "--columns", "email")["people"] == 40
    run("verify", folder, "--absent-file", *holding(PEOPLE[:2]), status=1)
    said += run("forget", folder, "--ids-file", *holding(PEOPLE[:2])).output
    run("verify", folder, "--absent-file", *holding(PEOPLE[:2]))
    run("report", folder, "--evidence", "-o", tmp_path / "page.html", "--absent-file", *holding(PEOPLE[:2]))
    assert run_json("track", folder, "ranker", "--ids-file", *holding(PEOPLE[2:9]))["people"] == 7
    assert run_json("predict", store, *holding(PEOPLE[:5]), "-o", out)["rows"] == 5
    assert run_json("filter", folder, *holding(PEOPLE), "--id", "id", "-o", out)["skipped_erased"] == 2
    PEOPLE[2:].to_csv(out, index=False)
    run("fit", out, *options, "--store", tmp_path / "from-file")
    assert files(store) == files(tmp_path / "from-file")
    said += run("refit", store, *(source := holding(PEOPLE)), "--exclude", "email").output
    assert files(store) == files(tmp_path / "from-file")
    secret = urlsplit(source[0]).password or source[0] + "?"
    assert "Reading" in said
    assert secret not in said
    assert holders(tmp_path, secret) == holders(folder, source[0].partition(":")[0] + "://") == []


def test_python_takes_the_query_as_a_keyword(tmp_path, database):
    address, connection = database
    PEOPLE.to_sql("people", connection, index=False)
    store = Store.create(tmp_path / "store", address, query="select id, spend from people", id="id", k=2)
    assert store.predict(address, query="select * from people limit 3")["id"].to_pylist() == list(PEOPLE.id[:3])
    with pytest.raises(InputError, match="The sqlite source lists no ids"):
        store.verify(absent_file=address, query="select id from people where false")
    for verb in (store.predict, store.refit, store.verify, store.forget):
        with pytest.raises(InputError, match="query= needs a database"):
            verb(query="select 1")


def test_a_query_and_a_database_need_each_other(database):
    assert "query='select ...'" in refusal(database[0])
    assert "needs a database" in refusal("s3://bucket/key", "select 1")
    assert "given twice" in refusal([database[0]] * 2, "select 1")


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://kim:hunter2@127.0.0.1:{port}/shop",
        "postgresql://127.0.0.1:{port}/shop?password=hunter2",
        "postgresql://127.0.0.1:{port}/shop?password=a&hunter2",
        "postgresql://127.0.0.1:{port}/shop?password=a&hunter2=b",
        "postgresql://kim:hunter2%zz@127.0.0.1:{port}/shop",
        "postgresql://kim:a@hunter2@127.0.0.1:{port}/shop",
        "postgresql://127.0.0.1:hunter2/a@127.0.0.1:{port}/shop",
        "postgresql://127.0.0.1:hunter2/shop",
        "postgresql+psycopg://kim:hunter2@127.0.0.1:{port}/shop",
        "jdbc:postgresql://127.0.0.1:{port}/shop?password=hunter2",
        "mysql://kim:hunter2@127.0.0.1:{port}/shop",
        "s3://kim:hunter2@bucket/key",
        "sqlite://kim:hunter2@/shop.db",
    ],
)
def test_an_address_that_fails_is_not_printed_with_its_password(tmp_path, address):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = address.format(port=deaf.getsockname()[1])
        query = None if address.startswith("s3") else "select 1"
        said = refusal(address, query) + refusal(Path(address), query)
        options = ["--store", tmp_path / "store", "-k", 2, "--json", *(["--query", query] if query else [])]
        said += run("fit", address, *options, status=2).output
    assert "hunter2" not in said


@pytest.mark.parametrize(
    "line",
    [
        "add {} store",
        "show store {}",
        "fit a.csv -k 2 --store {}",
        "export store -o {}",
        "neural train a.py:b --data {}",
    ],
)
def test_an_address_is_refused_where_a_path_belongs(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    said = run(*line.format("postgresql://kim:hunter2@127.0.0.1:0/shop").split(), status=2).output
    assert "An address can only be" in said
    assert "hunter2" not in said
    assert not list(tmp_path.iterdir())


def test_postgresql_keeps_a_wrong_password_out_of_its_refusal(postgresql):
    said = refusal(postgresql[0].replace(urlsplit(postgresql[0]).password, "hunter2"), "select 1")
    assert 'password authentication failed for user "delible"' in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("type_", "written", "id_"),
    [
        ("bigint", "9007199254740993", "9007199254740993"),
        ("numeric", "12345678901234567890123", "12345678901234567890123"),
        ("numeric", "1" * 45, "1" * 45),
        ("numeric(30, 2)", "9007199254740993000", "9007199254740993000"),
        ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("char(8)", "007", "007"),
        ("varchar(8)", "NA", "NA"),
        ("inet", "192.0.2.1", "192.0.2.1/32"),
    ],
)
def test_postgresql_ids_keep_their_value(postgresql, type_, written, id_):
    assert read_id_list(postgresql[0], "id", f"select '{written}'::{type_} as id") == [id_]


def test_postgresql_types_mean_what_they_do_there(postgresql):
    address, sql = postgresql
    sql("create type mood as enum ('glad'); create domain price as money")
    cells = {
        "'glad'::mood": "glad",
        "12.5::price": 12.5,
        "1.234::numeric": 1.234,
        "null::numeric": None,
        "'1 day 1 second'::interval": 86401,
        "'9999-12-31'::date": date.max,
        "'2024-01-01 01:00+01'::timestamptz": datetime(2024, 1, 1, tzinfo=UTC),
        "true": True,
    }
    query = "select " + ", ".join(f'{cell} as "a {{}} ""{place}"' for place, cell in enumerate(cells))
    assert [column[0] for column in read(address, query).values()] == list(cells.values())
    for type_ in ("date", "timestamp", "timestamptz"):
        assert "is infinite" in refusal(address, f"select 'infinity'::{type_} as until")
    with pytest.raises(InputError, match="a float can round"):
        read_id_list(address, "id", "select 1.5::numeric as id")


def test_no_query_changes_postgresql(postgresql):
    address, sql = postgresql
    sql("create table t as select 1 as id; create sequence s")
    sql("create function wipe() returns int language sql as 'delete from t returning id'")
    for query in [
        "delete from t returning id",
        "with gone as (delete from t returning id) select * from gone",
        "select wipe()",
        "select nextval('s')",
        "select * into other from t",
        "select 1; commit; delete from t",
        "select 1) as q; commit; delete from t; commit; select * from (select 1",
        "select set_config('transaction_read_only', 'off', true), wipe()",
    ]:
        assert "The query failed" in refusal(address, query)
    assert sql("select id, nextval('s') from t") == [(1, 1)]
    with suppress(InputError):  # before version 16, a read-only transaction may make one
        read(address, "select lo_create(4242)::text")
    assert sql("select count(*) from pg_largeobject_metadata") == [(0,)]


def test_a_query_that_fails_late_gives_no_rows_and_quotes_no_value(postgresql):
    late = "select (case when n < 20000 then n::text else 'kim' || n end)::int from generate_series(1, 20000) n"
    said = refusal(postgresql[0], late)
    assert 'invalid input syntax for type integer: "..."' in said
    assert 'relation "nowhere" does not exist' in refusal(postgresql[0], "select * from nowhere")


@pytest.mark.parametrize("rows_a_part", [1, 2, 100])
@pytest.mark.parametrize(
    ("cells", "right"),
    [
        ([None, None, 9007199254740993], [None, None, 9007199254740993]),
        ([1, 2.5, None], [1.0, 2.5, None]),
        ([9007199254740993, 1.5, 2], ["9007199254740993", "1.5", "2"]),
        ([7, 1234567.891, "007", 8.0, None], ["7", "1234567.891", "007", "8", None]),
    ],
)
def test_sqlites_mixed_columns_keep_every_value(database, monkeypatch, rows_a_part, cells, right):
    address, connection = database
    monkeypatch.setattr(sqlite, "_ROWS", rows_a_part)
    connection.execute("create table t (x)")
    connection.executemany("insert into t values (?)", [[cell] for cell in cells])
    assert repr(read(address, "select x from t")) == repr({"x": right})
    assert bool(expand(address, "select x from t")[0].notes) == ("007" in cells)


def test_sqlite_refuses_what_it_cannot_read(database, tmp_path):
    address = database[0]
    assert "has blobs" in refusal(address, "select 'a' as x union all select x'00'")
    assert "kim" not in refusal(address, "select cast(x'6b696dff' as text)")
    assert "is not a file" in refusal(f"sqlite:///{tmp_path}/new.db", "select 1")
    assert not (tmp_path / "new.db").exists()
    with pytest.raises(InputError, match="rounded number"):
        read_id_list(address, "id", "select 'a' as id union all select 12345678901234567890")


def test_no_query_changes_sqlite(database, tmp_path):
    address, connection = database
    connection.executescript("create table t as select 1 as id")
    before = files(tmp_path)
    for query in [
        "delete from t returning id",
        "select 1; delete from t",
        "pragma user_version = 3",
        f"vacuum into '{tmp_path}/copy.db'",
        f"attach '{tmp_path}/other.db' as other",
        "-- nothing",
    ]:
        assert "must be one SELECT" in refusal(address, query)
    assert files(tmp_path) == before
    assert read(address, "with u as (select * from t) select value from u, json_each('[5]')") == {"value": [5]}


def test_a_prefix_in_s3_is_read_as_a_folder_is(bucket):
    address, put = bucket
    one = pa.table({"id": ["a"]})
    put({"t/day=007/a b+%41.csv.gz": packed(b"id\nb\n", "gzip"), "t/day=8/0000": parquet(one), "t/_SUCCESS": b"."})
    put({"t2/other.csv": CSV, "all.zip": zipped({"a.csv": CSV})})
    assert read(f"{address}/t/") == read(f"{address}/t") == {"id": ["b", "a"], "day": ["007", "8"]}
    assert read(f"{address}/t/day=007/a b+%41.csv.gz") == {"id": ["b"], "day": ["007"]}
    assert read_id_list(f"{address}/all.zip", "id") == ["007", "7", "NA"]
    assert "given twice" in refusal([f"{address}/t", f"{address}/t/day=8"])
    assert "does not exist" in refusal(f"{address}/nothing")
    with pytest.raises(InputError, match="is a folder"):
        read_id_list(f"{address}/t2", "id")


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_the_files_of_a_table_with_a_log_are_refused_in_s3(bucket, log):
    address, put = bucket
    put({f"t/{log}": b"{}", "t/day=1/a.parquet": parquet()})
    for part in ("", "/t", "/t/day=1", "/t/day=1/a.parquet"):
        assert "keep deleted rows" in refusal(address + part)


def test_s3_refuses_objects_that_change_while_they_are_read(bucket, monkeypatch):
    address, put = bucket
    put({"t/a.csv": CSV})
    monkeypatch.setattr(s3, "File", lambda *arguments: put({"t/b.csv": CSV}) or File(*arguments))
    assert "changed while it was read" in refusal(f"{address}/t")


def test_s3_refuses_wrong_credentials_without_printing_them(bucket, monkeypatch):
    address, put = bucket
    put({"a.csv": CSV})
    assert "hunter2" not in refusal(f"{address}/a.csv?X-Amz-Signature=hunter2")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    assert "ACCESS_DENIED" in (said := refusal(f"{address}/a.csv"))
    assert "hunter2" not in said


def test_a_source_over_the_limit_is_refused(holding, monkeypatch):
    address, *query = holding(PEOPLE)
    monkeypatch.setattr(limits, "HELD_BYTES", 1000)
    assert "holds over 1,000 bytes" in refusal(address, query[1].rstrip(";") if query else None)
