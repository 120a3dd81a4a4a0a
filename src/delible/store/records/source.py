"""Data that a verb was given, with how to read it."""

from dataclasses import replace
from typing import Any

from delible.readers.reading import Reading
from delible.readers.sources import drained
from delible.store.records.table import Resources
from delible.table.intake import Choices, Incoming, Intake
from delible.table.schema import Schema


class Source:
    def __init__(
        self, data: Any, id: str | None, skip_blank_ids: bool, reading: Reading | None, query: str | None = None
    ) -> None:
        self.id, self.skip_blank_ids = None if id is None else str(id), skip_blank_ids
        self.data, self.reading = drained(data, query), reading or Reading()

    def infer(self, choices: Choices, resources: Resources, earlier: Schema | None = None) -> Incoming:
        """For a fit that has no schema yet. The columns of an `earlier` one keep their kinds."""
        named = [self.id, choices.target, *(choices.columns or ()), *choices.exclude, *choices.kinds]
        intake = self._intake([name for name in named if name is not None], resources)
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
        return intake.infer(self.id, choices, self.skip_blank_ids)

    def id_column(self, schema: Schema) -> str | None:
        return schema.id if self.id is None else self.id

    def intake(self, schema: Schema, resources: Resources) -> Intake:
        return self._intake([self.id_column(schema) or "", *schema.kinds], resources)

    def conform(self, schema: Schema, resources: Resources) -> Incoming:
        intake = self.intake(schema, resources)
        return intake.conform(self.id_column(schema), schema, self.skip_blank_ids, schema.target)

    def _intake(self, wanted: list[str], resources: Resources) -> Intake:
        return Intake(self.data, wanted, self.reading, resources.executor, resources.memory)
