"""Reading a table as it is, with its ids but without a model's schema."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from delible.errors import InputError
from delible.messages import counted, setting
from delible.readers.chunk import Chunk
from delible.readers.sources import expand, open_source
from delible.store.records.source import Source
from delible.table.survey import people_in


def read_people(
    source: Source, notes: dict[str, None], columns: Sequence[str] = ()
) -> Iterator[tuple[Chunk, pa.Array]]:
    """Each chunk's rows of people, and their ids. `notes` gains what the user should know."""
    id_column, blank = source.id or "", 0
    for one in expand(source.data):
        opened = open_source(one, source.reading, [id_column, *columns])
        notes |= dict.fromkeys(opened.notes)
        for chunk in (chunk for piece in opened.pieces for chunk in piece.chunks()):
            chunk, ids, survey = people_in(chunk, id_column, 0)
            if survey.blank_ids and not source.skip_blank_ids:
                raise InputError(
                    f"{survey.first_blanks}: the id is blank. Fill it in, or give {setting('skip_blank_ids', True)}."
                )
            blank += survey.blank_ids
            notes |= dict.fromkeys(sorted(chunk.notes))
            yield chunk, ids
    if blank:
        notes[f"Skipped {counted(blank, 'row')} with a blank id."] = None
