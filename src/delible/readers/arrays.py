"""Two things that Arrow has no single call for."""

import pyarrow as pa


def whole_columns(table: pa.Table) -> list[pa.Array]:
    """Each column as one array. A single chunk is not copied."""
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def count_texts(texts: pa.Array) -> dict[str, int]:
    values, counts = texts.value_counts().flatten()
    return dict(zip(values.to_pylist(), counts.to_pylist(), strict=True))
