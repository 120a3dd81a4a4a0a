"""Writing a table in the format that its name says. Users' text stays text in a spreadsheet."""

import json
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from datetime import date
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from delible.errors import InputError
from delible.exact.ids import TEXT
from delible.messages import counted, notify
from delible.readers.files import CODECS, Borrowed, parquet

Batches = Iterable[pa.RecordBatch]

_ARROW = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), lambda sink, schema: parquet().ParquetWriter(sink, schema)),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), pa.ipc.new_file),
    ".arrows": pa.ipc.new_stream,
}
_JSON = (".json", ".jsonl", ".ndjson")
#: Other formats' suffixes. One that names no format, such as .txt or .out, gets CSV.
_NOT_WRITTEN = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".html", ".htm", ".xml", ".pdf", ".docx", ".md", ".yaml", ".yml"),
    *(".npy", ".npz", ".pkl", ".pickle", ".h5", ".hdf5", ".orc", ".avro", ".dta", ".sav", ".rds", ".sas7bdat", ".mat"),
    *(".db", ".sqlite", ".sqlite3", ".duckdb", ".sql", ".png"),
    *(".zip", ".tar", ".tgz", ".7z", ".rar", ".xz", ".gzip", ".zstd", ".snappy"),
)
_SPECIAL = '",;\t\r\n'
_SHEET_ROWS, _SHEET_CELL = 2**20 - 1, 32_767


def check_output_name(name: str) -> None:
    """Refuse a name whose format `write_table` cannot write."""
    _format(name)


def _format(name: str) -> tuple[str, str | None]:
    """The suffix, and the compression that may follow it."""
    path = PurePath(name.lower())
    codec = CODECS.get(path.suffix)
    suffix = PurePath(path.stem).suffix if codec else path.suffix
    if suffix in (*_NOT_WRITTEN, *CODECS) or (codec and suffix in (*_ARROW, ".xlsx")):
        raise InputError(
            f"Cannot write {name} in the format that its name says. End it in .parquet, .arrow or .xlsx, or in .csv, "
            f".tsv, .jsonl or .json, which may be followed by {', '.join(CODECS)}."
        )
    return suffix, codec


def write_table(stream: IO[bytes], name: str, schema: pa.Schema, batches: Batches, records: bool = False) -> int:
    """Returns the number of rows. `records` are to be read again, so their guard is a mark that the reader trims."""
    (suffix, codec), lengths = _format(name), list[int]()
    batches = _measured(batches, lengths)
    with pa.CompressedOutputStream(Borrowed(stream), codec) if codec else nullcontext(stream) as sink:
        if suffix in _ARROW:
            with _ARROW[suffix](sink, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        elif suffix == ".xlsx":
            _write_xlsx(sink, name, schema, batches)
        elif suffix in _JSON:
            _write_json(sink, batches, suffix == ".json")
        else:
            _write_delimited(sink, schema, batches, "\t" if suffix in (".tsv", ".tab") else ",", records)
    return sum(lengths)


def _measured(batches: Batches, lengths: list[int]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        lengths.append(len(batch))
        yield batch


def _write_json(stream: IO[bytes], batches: Batches, as_list: bool) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    start, between, end = ("[\n", ",\n", "\n]\n") if as_list else ("", "\n", "\n")
    before = start
    for batch in filter(len, batches):
        columns = [_date_texts(one) if pa.types.is_temporal(one.type) else one for one in batch.columns]
        stream.write((before + between.join(map(encode, pa.table(columns, batch.schema.names).to_pylist()))).encode())
        before = between
    stream.write(end.encode() if before == between else b"[]\n" * as_list)


def _date_texts(dates: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(dates.cast(TEXT), r"( 00:00:00)?\.0+$", "")


def _write_xlsx(stream: IO[bytes], name: str, schema: pa.Schema, batches: Batches) -> None:
    import xlsxwriter

    kept = list(batches)
    if sum(map(len, kept)) > _SHEET_ROWS:
        raise InputError(f"A sheet holds at most {_SHEET_ROWS:,} rows, too few for {name}. Write CSV or Parquet.")
    # Otherwise it would put people's rows in temporary files.
    with xlsxwriter.Workbook(stream, {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet, columns = book.add_worksheet(), pa.Table.from_batches(kept, schema).columns
        for place, column in enumerate(columns):
            sheet.set_column(place, place, 20)
            for row, value in enumerate([schema.names[place], *column.to_pylist()]):
                _write_cell(sheet, row, place, value)


def _write_cell(sheet: Any, row: int, place: int, value: Any) -> None:
    if isinstance(value, date) and value.year <= 1900:  # a sheet's calendar starts then, with a day too many
        value = value.isoformat()
    if not isinstance(value, str):
        sheet.write(row, place, value)
    elif len(value) > _SHEET_CELL:
        raise InputError(f"A sheet's cell holds at most {_SHEET_CELL:,} characters. Write CSV or Parquet.")
    elif value.startswith("<r>"):  # `write_string` would pass this on as markup
        sheet.write_rich_string(row, place, value[0], value[1], value[2:])
    else:
        sheet.write_string(row, place, value)


def _write_delimited(stream: IO[bytes], schema: pa.Schema, batches: Batches, separator: str, records: bool) -> None:
    mark, guarded = "\ufeff" if records else "'", 0
    names = _guard(pa.array(schema.names, TEXT), mark)[0].to_pylist()
    stream.write(separator.join(map(_quote, names)).encode() + b"\n")
    for batch in batches:
        columns, counts = zip(*(_as_written(column, mark) for column in batch.columns), strict=True)
        texts = [one for one, field in zip(columns, schema, strict=True) if field.type in (TEXT, pa.string())]
        quoting = "needed" if any(map(_needs_quotes, texts)) else "none"
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        pyarrow.csv.write_csv(pa.table(list(columns), schema.names), sink := pa.BufferOutputStream(), options)
        stream.write(sink.getvalue())
        guarded += sum(counts)
    if guarded:
        how = "the invisible U+FEFF, which delible trims when it reads" if records else "an apostrophe"
        notify(
            f"{counted(guarded, 'cell')} would run as a formula in a spreadsheet, and now start with {how}. "
            "A .parquet, .jsonl or .xlsx output has them unchanged."
        )


def _needs_quotes(texts: pa.Array) -> bool:
    data = bytes(texts.buffers()[2] or b"")  # quick to search, but it may hold more than these cells
    return any(char.encode() in data and pc.any(pc.match_substring(texts, char)).as_py() for char in _SPECIAL)


def _as_written(column: pa.Array, mark: str) -> tuple[pa.Array, int]:
    """And how many cells were guarded."""
    if column.type in (TEXT, pa.string()):
        return _guard(column, mark)
    if pa.types.is_floating(column.type):  # 1.234 could be read as thousands, and 1.2340 cannot
        return pc.replace_substring_regex(column.cast(TEXT), r"^-?[1-9]\d{0,2}\.\d{3}$", r"\00"), 0
    return _date_texts(column) if pa.types.is_temporal(column.type) else column, 0


def _guard(texts: pa.Array, mark: str) -> tuple[pa.Array, int]:
    """A signed number, such as -5, is no formula, and is left so that it joins back to its source."""
    risky = pc.match_substring_regex(texts, r"^([=@\t\r＝＋－＠]|[-+](\d+\.)?($|\D)|[-+]\d+([^\d.]|\.\d+\D))")
    count = pc.sum(risky, min_count=0).as_py()
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, mark), texts) if count else texts, count


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if any(char in text for char in f"{_SPECIAL}\ufeff") else text
