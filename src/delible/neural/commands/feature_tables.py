"""The work of `delible neural features`: a Parquet table of ids, labels and features."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from delible.disk import output
from delible.errors import InputError
from delible.evidence.outputs import check_outputs
from delible.neural.backbones import rows_of
from delible.neural.commands.loading import checked_key, open_backbone, open_dataset
from delible.neural.data.ids import class_names, ids_of

_GROUP = 4096  # rows


def write_features(backbone: str, data: str, out: Path, id: str | None, image_size: int | None) -> dict[str, Any]:
    if out.suffix != ".parquet":
        raise InputError(f"{out} must end in .parquet.")
    check_outputs([out], [Path(data)])
    (model, collate), dataset = open_backbone(backbone), open_dataset(data, image_size, id=id)
    ids = ids_of(dataset, checked_key(dataset, id))
    with output(out) as stream, closing(rows_of(model, dataset, collate)) as rows:
        tables = _tables(rows, ids, _class_names(dataset))
        first = next(tables)
        with pq.ParquetWriter(stream, first.schema, use_dictionary=False) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
    labelled = "label" in first.column_names
    return {"output": str(out), "rows": len(ids), "features": first.num_columns - 1 - labelled, "labelled": labelled}


def _class_names(dataset: Any) -> list[str] | None:
    """Of an image set, or of a Hugging Face dataset's ClassLabel."""
    return getattr(dataset, "classes", None) or class_names(dataset, "label") or class_names(dataset, "labels")


def _tables(rows: Iterator[tuple[np.ndarray, Any]], ids: list[str], names: list[str] | None) -> Iterator[pa.Table]:
    for start in range(0, len(ids), _GROUP):
        values, labels = zip(*islice(rows, _GROUP), strict=True)
        columns = {"id": pa.array(ids[start : start + _GROUP])}
        if labels[0] is not None:
            columns["label"] = pa.array([_label(one[0], names) for one in labels])
        yield pa.table(columns | {f"f{at}": column for at, column in enumerate(np.stack(values, 1))})


def _label(label: Any, names: list[str] | None) -> Any:
    if not isinstance(label, torch.Tensor):
        return label
    if label.numel() != 1:
        raise InputError(
            "A table has one label for each record, but these have several. Use neural.features in Python."
        )
    value = label.item()
    if names is None or label.is_floating_point():
        return value
    return names[int(value)] if 0 <= value < len(names) else None  # Hugging Face marks a missing label by −1
