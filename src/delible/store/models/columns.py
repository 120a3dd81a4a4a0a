"""A table's columns as trees take them: unscaled, with a number for each category and a feature for each of a set's."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from delible.store.records.table import Table
from delible.table.encoding import label_places
from delible.table.schema import Schema
from delible.table.sets import has_each
from delible.table.summary import as_floats

Vocabulary = dict[str, tuple[str, ...]]


def vocabulary_of(table: Table) -> Vocabulary:
    categories = table.summary.categories
    return {name: tuple(sorted(categories[name])) for name in table.schema.inputs.stored if name in categories}


def sources_of(schema: Schema, vocabulary: Vocabulary) -> list[tuple[str, str | None]]:
    """Each feature's column, and in a set its member. With no feature left there is one that is always 0."""
    each = {name: vocabulary[name] if name in schema.sets else [None] for name in schema.stored}
    return [(name, member) for name, members in each.items() for member in members] or [(schema.stored[0], "")]


def tree_features(
    records: pa.RecordBatch, schema: Schema, vocabulary: Vocabulary, codes: Mapping[str, Mapping[str, float]]
) -> np.ndarray:
    """Of shape (features, rows), with NaN for a blank. A category without `codes` is its place in the vocabulary."""
    features, at = np.zeros((len(sources_of(schema, vocabulary)), len(records))), 0
    for name in schema.stored:
        if name in schema.sets:
            values = has_each(records[name], vocabulary[name])
        elif name in vocabulary:
            numbers = codes[name].values() if name in codes else range(len(vocabulary[name]))
            values = np.array([[*numbers, np.nan]])[:, label_places(records[name], vocabulary[name])]
        else:
            values = as_floats(records[name])[None]
        features[at : at + len(values)] = values
        at += len(values)
    return features
