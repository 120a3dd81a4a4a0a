"""Arrow's parser reads JSON Lines only where it gives what Python's does."""

import io

import pytest

from delible import InputError, Reading
from delible.readers import json_rows as reader

USUAL = b'{"id": "007", "n": 1, "x": 0.5, "b": true, "none": null}\n{"id": "2020-01-01", "x": 2}\n' * 60


class Given:
    name = "rows.jsonl"

    def __init__(self, data):
        self.read, self.size = io.BytesIO(data).read, len(data)


def outcome(data, monkeypatch):
    seen = []
    monkeypatch.setattr(reader, "cut", lambda header, columns, *_: seen.append((header, columns)) or [])
    try:
        reader.open_json(Given(data), Reading(), ["id"], [])
    except InputError as error:
        return str(error)
    return [(header.names, [(one.type, one.to_pylist()) for one in columns]) for header, columns in seen]


@pytest.mark.parametrize(
    "line",
    [
        *(b'{"n": %s}' % one for one in (b"9007199254740993", b"9223372036854775808", b"1.0", b"1e2", b'"1"', b"01")),
        *(b'{"x": %s}' % one for one in (b"9007199254740993", b"NaN", b"-Infinity", b"1e999", b"0.1e-320", b"true")),
        *(b'{"id": %s}' % one for one in (b"7", b'"\\ud800"', b'"\\udc00"', b'"\\u0000"', b'"\xff"', b'"a\tb"', b"[]")),
        *(b'{"n": 1, "n": 2}', b'{"n": null, "n": 2}', b'{"none": null, "none": null}', b'{"none": 1}', b'{"new": 1}'),
        *(b"null", b"1", b"[]", b'[{"n": 1}]', b"{}{}", b"{\n}", b"", b"\r", b"{", b"{},", b"\xef\xbb\xbf{}", b"\0{}"),
    ],
)
def test_a_late_line_is_read_or_refused_alike(line, monkeypatch):
    data = USUAL + line + b"\n" + USUAL
    quickly = outcome(data, monkeypatch)
    monkeypatch.setattr(reader, "_plain_lines", lambda *_: None)
    assert quickly == outcome(data, monkeypatch)


@pytest.mark.parametrize("line", [b"null\n", b" null\n", b"\rnull\n", b"{} null\n"])
def test_a_whole_block_of_nulls_is_left_to_python(line):
    assert reader._plain_lines(Given(data := USUAL + line * 500_000), data) is None


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b" \n"])
def test_plain_lines_go_to_arrow(end):
    assert reader._plain_lines(Given(data := USUAL.replace(b"\n", end)), data)["id"][:2].to_pylist() == [
        "007",
        "2020-01-01",
    ]
