"""Small files in each format."""

import io
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

XLS = Path(__file__).parent / "xls"  # written with xlwt
RIGHT = {"id": ["007", "7", "NA"], "city": ["Zürich", None, "Zürich"], "x": [1.5, None, 3]}
TABLE = pa.table(RIGHT)
CSV = "id,city,x\n007,Zürich,1.5\n7,,\nNA,Zürich,3\n".encode()


def parquet(table=TABLE, **options):
    pq.write_table(table, stream := io.BytesIO(), **options)
    return stream.getvalue()


def arrow(table=TABLE, new=pa.ipc.new_file, compression=None, rows=None):
    with new(stream := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, rows)
    return stream.getvalue()


def packed(data, codec):
    with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), codec) as stream:
        stream.write(data)
    return sink.getvalue().to_pybytes()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def ods_cell(value, shown=None, more=""):
    if isinstance(value, str):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{value}</text:p></table:table-cell>'
    number = f'office:value-type="float" office:value="{value}"'
    return f"<table:table-cell {number} {more}><text:p>{shown or value}</text:p></table:table-cell>"


def ods_row(*cells, more=""):
    cells = [cell if str(cell).startswith("<") else ods_cell(cell) for cell in cells]
    return f"<table:table-row {more}>{''.join(cells)}</table:table-row>"


def ods(*rows):
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    sheet = f'<office:spreadsheet><table:table table:name="S">{"".join(rows)}</table:table></office:spreadsheet>'
    content = f"<office:document-content {spaces}><office:body>{sheet}</office:body></office:document-content>"
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def tree(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder
