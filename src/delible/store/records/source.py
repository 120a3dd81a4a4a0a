"""Data that a verb was given, with how to read it."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.messages import quoted, setting
from delible.readers.chunk import fold
from delible.readers.reading import Reading
from delible.readers.sources import drained
from delible.store.records.table import Resources
from delible.table.encoded import EncodedText, Encoder
from delible.table.intake import Choices, Incoming, Intake
from delible.table.schema import Schema


class Encoders(NamedTuple):
    open: Callable[[str], Encoder]
    named: str | None = None  # by the user, in place of the one that the store names


class Source:
    def __init__(
        self,
        data: Any,
        id: str | None,
        skip_blank_ids: bool,
        reading: Reading | None,
        query: str | None = None,
        encoders: Encoders | None = None,
    ) -> None:
        self.encoders = encoders
        self.id, self.skip_blank_ids = None if id is None else str(id), skip_blank_ids
        self.data, self.reading = drained(data, query), reading or Reading()

    def infer(self, choices: Choices, resources: Resources, earlier: Schema | None = None) -> Incoming:
        """For a fit that has no schema yet. The columns of an `earlier` one keep their kinds."""
        earlier = earlier if choices.item is None else None
        text = earlier.text if earlier else None
        column = choices.text or (text and text.column)
        named = [self.id, choices.target, column, *(choices.columns or ()), *choices.exclude, *choices.kinds]
        named += [choices.item, choices.amount]
        intake = self._intake([name for name in named if name is not None], resources)
        if text := self._new_text(intake, choices, text):
            self._encode(intake, text, self.id)
            listed = choices.columns and [name for name in choices.columns if fold(name) != fold(text.column)]
            columns = None if listed is None else [*listed, *text.features]
            choices = replace(
                choices, columns=columns, kinds=dict.fromkeys(text.features, "number") | {**choices.kinds}
            )
        if earlier and intake.headers:
            find = intake.headers[0].find
            used = {find(name) for name in (intake.headers[0].names if choices.columns is None else choices.columns)}
            used -= {
                None,
                *map(
                    find, [self.id or "", earlier.target or "", choices.target or "", *choices.exclude, *choices.kinds]
                ),
            }
            kinds = {name: kind for name, kind in earlier.kinds.items() if find(name) in used}
            if (
                earlier.target
                and choices.target == earlier.target
                and choices.task == earlier.task
                and find(earlier.target) not in map(find, choices.kinds)
            ):
                kinds[earlier.target] = earlier.target_form or earlier.kinds[earlier.target]
            choices = replace(choices, kinds={**kinds, **choices.kinds})
        incoming = intake.infer(self.id, choices, self.skip_blank_ids)
        return incoming._replace(schema=replace(incoming.schema, text=text))

    def _new_text(self, intake: Intake, choices: Choices, earlier: EncodedText | None) -> EncodedText | None:
        """At a refit, the column and the encoder each stay unless they are given."""
        named = self.encoders and self.encoders.named
        if not (choices.text or named) or not intake.headers:
            return earlier
        column, name = choices.text or (earlier and earlier.column), named or (earlier and earlier.encoder)
        if not (column and name and self.encoders):
            raise InputError(f"Give {setting('text')} and {setting('encoder')} together.")
        header, encoder = intake.headers[0], self.encoders.open(name)
        if earlier and (earlier.column, earlier.hash) == (column, encoder.hash):
            return earlier._replace(encoder=encoder.name)
        if (column := header.require(column)) in map(header.require, filter(None, (self.id, choices.target))):
            raise InputError(f"Column {quoted(column)} cannot be the text and also the id or the target.")
        return EncodedText(column, encoder.name, encoder.hash, encoder.width)

    def _encode(self, intake: Intake, text: EncodedText, id_column: str | None) -> None:
        """Data that has the features in place of the text, as the store's own rows do, needs no encoder."""
        if not intake.headers or (not intake.has_column(text.column) and intake.has_column(text.features[0])):
            return
        for header in intake.headers:
            header.require(text.column)
        assert self.encoders
        if (encoder := self.encoders.open(self.encoders.named or text.encoder)).hash != text.hash:
            raise InputError(
                f"{encoder.name} is not the encoder that this model was fitted with: its weights or its tokenizer "
                f"differ. Give a copy of that one with {setting('encoder')}, or `refit` with the data.",
                "other_encoder",
            )
        intake.transform(partial(text.applied, encoder), id_column)

    def id_column(self, schema: Schema) -> str | None:
        return schema.id if self.id is None else self.id

    def intake(self, schema: Schema, resources: Resources) -> Intake:
        made = set(schema.text.features if schema.text else ())
        names = [name for name in schema.kinds if name not in made]
        if self.encoders and self.encoders.named and not schema.text:
            raise InputError(f"This model reads no text, so leave out {setting('encoder')}.")
        if not schema.text:
            self.data = _as_features(self.data, names)
            return self._intake([self.id_column(schema) or "", *names], resources)
        intake = self._intake([self.id_column(schema) or "", *names, schema.text.column], resources)
        self._encode(intake, schema.text, self.id_column(schema))
        return intake

    def conform(self, schema: Schema, resources: Resources) -> Incoming:
        intake = self.intake(schema, resources)
        return intake.conform(self.id_column(schema), schema, self.skip_blank_ids, schema.target)

    def _intake(self, wanted: list[str], resources: Resources) -> Intake:
        return Intake(self.data, wanted, self.reading, resources.executor, resources.memory)


def _as_features(data: Any, names: list[str]) -> Any:
    """The array that `neural.features` returns, under the names that its command gives the columns."""
    if isinstance(data, np.ndarray) and data.ndim == 2 and names and all(re.fullmatch(r"f\d+", one) for one in names):
        if (width := 1 + max(int(one[1:]) for one in names)) != data.shape[1]:
            raise InputError(f"The model reads {width:,} features, and the array has {data.shape[1]:,}.")
        return pa.table({f"f{place}": values for place, values in enumerate(data.T)})
    return data
