"""The verbs of `Store` that only a folder has."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.disk import PathLike
from delible.errors import InputError
from delible.evidence.outputs import refuse_within_store
from delible.evidence.register import REGISTER
from delible.exact.ids import TEXT, id_array
from delible.folder.discovery import is_one_store
from delible.folder.handle import Handle, check_output, check_text, noticing
from delible.folder.members.protocol import ALONE
from delible.folder.settling import founded, refuse_under_register, settle
from delible.folder.verbs.filter import filtered
from delible.folder.verbs.finish import finish
from delible.folder.verbs.link import link
from delible.folder.verbs.readmit import readmit
from delible.folder.verbs.retire import retire
from delible.folder.verbs.status import status
from delible.folder.verbs.track import track
from delible.messages import setting
from delible.readers.cells import tidy
from delible.readers.id_lists import tidy_ids
from delible.readers.reading import Reading
from delible.store.records.source import Source


class RegisterVerbs(Handle):
    @noticing
    def init(self) -> dict[str, Any]:
        """Give this folder a register: one key, one log of requests and one list of the barred, for all models in it.

        The folder may be new, or hold stores, whose keys, receipts and barred people carry over. It is safe to repeat,
        and the first `forget` on a folder does it too. Returns what `status` does.
        """
        refuse_within_store(self.path / REGISTER, "Give the folder that holds the stores.")
        if self.path.exists() and is_one_store(self.path):
            raise InputError(f"{self.path} is not a folder of stores. Give the folder that holds them.")
        refuse_under_register(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        with self._folder() as folder:
            folder.stores = [one for one in folder.stores if one.name != ALONE]
            with nullcontext() if folder.register else founded(folder):
                settle(folder)
                return status(folder)

    @noticing
    def status(self) -> dict[str, Any]:
        """The `members`, what is `pending` in them, and the requests that are `unmatched`, having matched nobody."""
        with self._folder() as folder:
            return status(folder)

    @noticing
    def readmit(self, ids: Any, *, request: str, by: str | None = None) -> dict[str, Any]:
        """Lift the bar on people who have come back by choice, so that later data may bring them in.

        `request` is your reference for their consent. With `by`, the ids are values of that linked column.
        """
        check_text("The request's reference", request)
        if not request or not (wanted := tidy_ids(ids)):
            raise InputError(f"Give the ids, and with {setting('request')} your reference for their return.")
        with self._settled() as folder:
            return readmit(folder, wanted, request, by)

    @noticing
    def link(
        self,
        data: Any,
        *,
        id: str,
        columns: Sequence[str],
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
        query: str | None = None,
    ) -> dict[str, Any]:
        """Keep keyed hashes of these `columns`, such as emails, for each id, so that `forget` can go `by` them.

        An id whose value an earlier request barred is erased now, under that request's reference.
        """
        names = [columns] if isinstance(columns, str) else [str(one) for one in columns]
        source = Source(data, id, skip_blank_ids, reading, query)
        with self._settled() as folder:
            return link(folder, source, names)

    @noticing
    def track(
        self,
        name: str,
        ids: Any = (),
        *,
        ids_file: PathLike | None = None,
        file: PathLike | None = None,
        query: str | None = None,
    ) -> dict[str, Any]:
        """Record who is in a model that was trained elsewhere, and the hash of its `file` or folder.

        An erasure of any of them is then pending, until it is tracked again without them and with another file.
        """
        wanted = self._ids(ids, ids_file, query=query)
        with self._settled() as folder:
            return track(folder, name, wanted, None if file is None else Path(file))

    @noticing
    def finish(self, name: str | None = None, *, plan: PathLike | None = None) -> dict[str, Any]:
        """Complete the requests that are pending in the folder's networks, or in one. It runs their recipes.

        An ensemble retrains the changed slices. Weights are retrained and replaced or, given the file of a `plan` from
        `tune`, unlearned by that, now and in future. Check the result's `complete`.
        """
        return finish(self, name and name.rstrip("/"), None if plan is None else Path(plan).absolute())

    @noticing
    def retire(self, name: str) -> dict[str, Any]:
        """Delete a store, a network or an export, or stop tracking a model. Its receipts still verify."""
        with self._settled() as folder:
            return retire(folder, name)

    def barred(self, ids: Any) -> np.ndarray:
        """For each id, whether it is barred, as it is or in another form."""
        array = tidy(id_array(ids))
        with self._folder() as folder:
            found = folder.guard(folder.stores[0].id_column if folder.is_alone else None).among(array.drop_null())
        return pc.is_in(array, pa.array(list(found), TEXT)).to_numpy(zero_copy_only=False)

    def filter(
        self,
        data: Any,
        *,
        id: str,
        output: PathLike | None = None,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
        query: str | None = None,
    ) -> Any:
        """The data without the rows of barred people, for training elsewhere. It returns what `predict` does."""
        return self._filtered(data, output, id, skip_blank_ids, reading, query)[0]

    def _filtered(
        self,
        data: Any,
        output: PathLike | None,
        id: str,
        skip_blank_ids: bool,
        reading: Reading | None,
        query: str | None,
    ) -> tuple[Any, Counter[str]]:
        check_output(output, data, table=True)
        source = Source(data, id, skip_blank_ids, reading, query)
        with self._folder() as folder:
            guard, register = folder.guard(source.id), folder.register
            linked = {name: register.guard(name) for name in register.columns} if register else {}
        return filtered(guard, linked, source, counts := Counter[str]()).deliver(output), counts
