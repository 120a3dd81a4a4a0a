"""A few things that Arrow has no single call for."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def whole_columns(table: pa.Table) -> list[pa.Array]:
    """Each column as one array. A single chunk is not copied."""
    return [
        column.chunk(0) if column.num_chunks == 1 else _joined(column.chunks or [column.combine_chunks()])
        for column in table.columns
    ]


def _joined(chunks: list[pa.Array]) -> pa.Array:
    return pa.concat_arrays([usable(chunk) for chunk in chunks])


def usable(values: pa.Array) -> pa.Array:
    """In a type that Arrow's functions take. They lack the views that Polars exports, half floats and UUIDs."""
    type_ = values.type
    if pa.types.is_dictionary(type_):
        return pa.DictionaryArray.from_arrays(values.indices.cast(pa.int32()), usable(values.dictionary))
    if getattr(type_, "storage_type", type_) == pa.binary(16):
        raw = getattr(values, "storage", values).to_pylist()
        return pa.array([one and str(uuid.UUID(bytes=one)) for one in raw], pa.large_string())
    if type_ == pa.float16():
        return values.cast(pa.float32())
    return values.cast(_VIEWS[type_]) if pa.types.is_string_view(type_) or pa.types.is_binary_view(type_) else values


def decoded_bytes(values: pa.Array) -> int:
    """About what they take when each repeat is written out, found without doing so."""
    type_, types = values.type, pa.types
    if types.is_dictionary(type_):
        return 8 * len(values) + (pc.sum(pa.array(_lengths(values.dictionary)).take(values.indices)).as_py() or 0)
    if types.is_struct(type_):
        return sum(map(decoded_bytes, values.flatten()))
    if types.is_nested(type_) and hasattr(values, "values"):
        return 8 * len(values) + decoded_bytes(values.values)
    is_view = types.is_string_view(type_) or types.is_binary_view(type_)
    return int(_lengths(values).sum()) if is_view else max(8 * len(values), values.get_total_buffer_size())


def _lengths(values: pa.Array) -> np.ndarray:
    if pa.types.is_string_view(values.type) or pa.types.is_binary_view(values.type):  # a view starts with its length
        views = np.frombuffer(values.buffers()[1] or b"", np.uint32, 4 * len(values), 16 * values.offset)
        return views[::4].astype(np.int64)
    try:
        return pc.binary_length(values).fill_null(0).to_numpy().astype(np.int64)
    except pa.ArrowNotImplementedError:  # not text
        return np.zeros(len(values), np.int64)


def count_texts(texts: pa.Array) -> dict[str, int]:
    values, counts = texts.value_counts().flatten()
    return dict(zip(values.to_pylist(), counts.to_pylist(), strict=True))
