"""The whole way from the user's sources to checked records: open, survey, infer, read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from delible.compute.executors import Executor
from delible.errors import InputError
from delible.messages import counted, listed, log, notify, quoted, setting
from delible.readers import limits
from delible.readers.chunk import Chunk, Header, Loaded, Piece
from delible.readers.files import File
from delible.readers.frames import Rows
from delible.readers.reading import Reading
from delible.readers.sources import expand, is_delta, open_source
from delible.readers.strays import without_strays
from delible.table.forms import choose_forms
from delible.table.inference import infer_kinds
from delible.table.plain import plain_records
from delible.table.records import read_records
from delible.table.schema import CATEGORICAL, KINDS, TARGET_FORMS, Schema
from delible.table.survey import Survey, people_in, survey_piece
from delible.table.targets import TASKS, target_kind

_BYTES_A_CELL = 40  # as text, as a number, and in its shard


@dataclass(frozen=True)
class Choices:
    """What the user says of the columns at a fit."""

    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    task: str | None = None  # one of `TASKS`, or None to infer it
    text: str | None = None  # the column for an encoder
    item: str | None = None  # with `amount`, all the columns of a recommender
    amount: str | None = None

    def __post_init__(self) -> None:
        if self.task is not None and self.task not in TASKS:
            raise InputError(f"The task is {' or '.join(TASKS)}, not {self.task!r}.")
        if self.task is not None and self.target is None:
            raise InputError(f"A task needs a {setting('target')}.")


class Part(NamedTuple):
    """A surveyed piece, ready to be read in any process."""

    piece: Piece
    number: int
    rows_before: int
    id_column: str | None
    schema: Schema
    forms: dict[str, str]
    ready: pa.RecordBatch | None = None  # its records, if they needed no reading

    def records(self) -> Iterator[pa.RecordBatch]:
        return self._read() if self.ready is None else iter([self.ready])

    def _read(self) -> Iterator[pa.RecordBatch]:
        done = self.rows_before
        for chunk in self.piece.chunks():
            chunk, ids, _ = people_in(chunk, self.id_column, done)
            done += len(chunk)
            if len(chunk):
                yield read_records(chunk, ids, self.schema, self.forms)


class Incoming(NamedTuple):
    schema: Schema
    parts: list[Part]
    rows: int
    resident: bool  # whether it is small enough to stay in memory
    target: str | None = None  # as the schema spells it


class Intake:
    """Opened sources. `wanted` are the names that their headers should have, and `memory` is in bytes."""

    def __init__(self, data: Any, wanted: Sequence[str], reading: Reading, executor: Executor, memory: float) -> None:
        sources, self._reading, self._executor = expand(data), reading, executor
        paths = [source.path for source in sources if isinstance(source, File) and source.data is None]
        for path in {path.parent: path for path in paths}.values():
            executor.require_shared(path)
        self._unordered = len(sources) > 1 or is_delta(sources[0])
        self._pieces: list[Piece] = []
        for opened in executor.map(partial(open_source, reading=reading, wanted=wanted), sources, "Opening"):
            self._pieces += opened.pieces
            if opened.description:
                log.info(f"Reading {opened.description}.")
            for note in opened.notes:
                notify(note)
        self.headers: list[Header] = list(dict.fromkeys(piece.header for piece in self._pieces))
        self._resident = executor.threads > 0 and sum(piece.cells for piece in self._pieces) * _BYTES_A_CELL <= memory

    def has_column(self, name: str) -> bool:
        """Whether any source has it. Data without rows lacks nothing."""
        return not self.headers or any(header.find(name) for header in self.headers)

    def transform(self, change: Callable[[Chunk], Chunk], id_column: str | None) -> None:
        """Read everything now, and keep what `change` makes of it in memory. Strays show only before the change."""
        chunks = (chunk for piece in self._pieces for chunk in piece.chunks())
        chunks = (without_strays(one, None if id_column is None else one.header.find(id_column)) for one in chunks)
        self._pieces = [Loaded(replace(change(chunk), freehand=False)) for chunk in chunks]
        self.headers = list(dict.fromkeys(piece.header for piece in self._pieces))

    def infer(self, id_column: str | None, choices: Choices, skip_blank_ids: bool) -> Incoming:
        """Read with a schema that is inferred from all the rows."""
        if not self.headers:
            raise InputError("The data has no rows.")
        header = self.headers[0]
        id_column = None if id_column is None else header.require(id_column)
        if choices.item is not None:
            schema = _basket_schema(header, id_column, choices.item, choices.amount)
            if not (incoming := self.conform(id_column, schema, skip_blank_ids)).rows:
                raise InputError("The data has no rows with an id.")
            return incoming
        target = None if choices.target is None else header.require(choices.target)
        given = {header.require(name): kind for name, kind in choices.kinds.items()}
        if target_form := next((form for form in TARGET_FORMS if (target, form) in given.items()), None):
            given[target or ""] = TARGET_FORMS[target_form]
        if unknown := sorted(set(given.values()) - set(KINDS)):
            raise InputError(
                f"A column's kind is one of {', '.join(KINDS)}, not {listed(unknown)}. Only a target's can be "
                f"{' or '.join(TARGET_FORMS)}."
            )
        surveys = self._survey(id_column, self._candidates(id_column, target, choices, given), True)
        survey = _total(surveys, skip_blank_ids)
        if not survey.rows:
            raise InputError("The data has no rows with an id." if survey.blank_ids else "The data has no rows.")
        if target is not None:
            given[target] = target_kind(target, survey.columns[target], survey.rows, choices.task, given.get(target))
        kinds = infer_kinds(survey, given, choices.columns is not None, target is not None)
        if not kinds.keys() - {target}:
            raise InputError(f"No column is left to fit on. Name some with {setting('columns')}.")
        # A segmentation that has no use for the rule stays in the earlier format.
        marks = any(target or survey.columns[name].errors for name, kind in kinds.items() if kind in CATEGORICAL)
        return self._incoming(
            Schema(id_column, kinds, (), target, target_form, marks), id_column, target, surveys, survey
        )

    def conform(
        self, id_column: str | None, schema: Schema, skip_blank_ids: bool, target: str | None = None
    ) -> Incoming:
        """Read with a model's schema. Other columns are ignored."""
        is_plain = len(self._pieces) == 1 and target is None and not schema.sets and not schema.item
        rows = self._pieces[0] if is_plain else None
        if isinstance(rows, Rows) and (records := plain_records(rows, id_column, schema)) is not None:
            return Incoming(schema, [Part(rows, 0, 0, id_column, schema, {}, records)], len(records), True)
        schema, surveys = replace(schema, target=target), self._survey(id_column, list(schema.kinds), False)
        return self._incoming(schema, id_column, target, surveys, _total(surveys, skip_blank_ids))

    def _candidates(
        self, id_column: str | None, target: str | None, choices: Choices, given: Mapping[str, str]
    ) -> list[str]:
        header = self.headers[0]
        _check_roles(id_column, target, set(map(header.require, [*(choices.columns or ()), *choices.exclude])))
        if choices.columns is not None:
            if choices.exclude:
                raise InputError(f"Give {setting('columns')} or {setting('exclude')}, not both.")
            names = [*dict.fromkeys(map(header.require, choices.columns)), *([] if target is None else [target])]
            if id_column in names:
                raise InputError(f"Column {quoted(id_column)} is the id, so it cannot also be fitted on.")
        else:
            excluded = {id_column, *map(header.require, choices.exclude)}
            names = [name for name in header.names if name not in excluded]
            if unnamed := [name for name in names if name in header.unnamed and name not in (target, *given)]:
                notify(f"Left out (no name in the header): {listed(unnamed)}.")
                names = [name for name in names if name not in unnamed]
            for other in self.headers[1:]:
                if extra := [name for name in other.names if not header.find(name) and name not in other.unnamed]:
                    notify(f"Left out (in {other.source} but not in {header.source}): {listed(extra)}.")
        if unused := [name for name in given if name not in names]:
            raise InputError(f"A kind is given for {listed(unused)}, which is the id or is left out.")
        return names

    def _survey(self, id_column: str | None, columns: list[str], inferring: bool) -> list[Survey]:
        if id_column is None and self._unordered:
            raise InputError(
                f"Row numbers can be the ids of only one file. Name the column of ids with {setting('id')}."
            )
        for header in self.headers:
            for name in columns if id_column is None else [id_column, *columns]:
                header.require(name)
        if self._resident:
            chunks = self._executor.map(lambda piece: list(piece.chunks()), self._pieces, "Reading")
            self._pieces = [Loaded(chunk) for some in chunks for chunk in some]
        task = partial(survey_piece, id_column=id_column, columns=columns, inferring=inferring)
        return list(self._executor.map(task, self._pieces, "Surveying"))

    def _incoming(
        self, schema: Schema, id_column: str | None, target: str | None, surveys: list[Survey], total: Survey
    ) -> Incoming:
        forms, before = choose_forms(total, schema, self._reading), [0, *accumulate(one.rows for one in surveys)]
        pieces, self._pieces = self._pieces, []
        parts = [Part(piece, number, before[number], id_column, schema, forms) for number, piece in enumerate(pieces)]
        return Incoming(schema, parts, total.rows, self._resident, target)


def _basket_schema(header: Header, id_column: str | None, item: str, amount: str | None) -> Schema:
    if id_column is None:
        raise InputError(f"A recommender needs to know whose each row is. Name that column with {setting('id')}.")
    item, amount = header.require(item), None if amount is None else header.require(amount)
    if len({id_column, item, amount}) < 3:
        raise InputError("The id, the item and the amount must be different columns.")
    return Schema(id_column, {item: "code"} | ({amount: "number"} if amount else {}), item=item, amount=amount)


def _check_roles(id_column: str | None, target: str | None, chosen: set[str]) -> None:
    if target is None:
        return
    if target == id_column:
        raise InputError(f"Column {quoted(target)} cannot be both the id and the target.")
    for role, name in (("id", id_column), ("target", target)):
        if name in chosen:
            raise InputError(
                f"Column {quoted(name)} is the {role}, so it cannot be in {setting('columns')} or {setting('exclude')}."
            )


def _total(surveys: list[Survey], skip_blank_ids: bool) -> Survey:
    total = Survey()
    for survey in surveys:
        total.add(survey)
    for note in sorted(total.notes):
        notify(note)
    if total.blank_ids:
        blanks = f"{counted(total.blank_ids, 'row')} with a blank id (first: {total.first_blanks})"
        if not skip_blank_ids:
            raise InputError(
                f"Found {blanks}. Those could never be erased. Fill them in, or give {setting('skip_blank_ids', True)}."
            )
        notify(f"Skipped {blanks}.")
    if total.rows > limits.ROWS:
        raise InputError(f"The data has {total.rows:,} rows, and the limit is {limits.ROWS:,}.")
    return total
