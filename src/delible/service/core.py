"""What all routes share: the folder, its writer, and the requests that any front end may make of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from delible.disk import PathLike
from delible.errors import InputError, StoreError
from delible.evidence.register import REGISTER, is_register
from delible.folder.discovery import discover
from delible.folder.handle import MEMORY, check_text, noticing
from delible.folder.served import ServedFolder
from delible.folder.verbs.forget import Request
from delible.messages import VerbResult, notify
from delible.readers.id_lists import tidy_ids
from delible.service import limits
from delible.service.access import Access, Role
from delible.service.metrics import Metrics
from delible.service.writer import Writer


class Service:
    """Its verbs raise `DelibleError`, which the gate turns into a response."""

    def __init__(self, path: PathLike, tokens: Mapping[Role, str], memory: float = MEMORY) -> None:
        self.folder, self.access, self.metrics = _opened(Path(path), memory), Access(tokens), Metrics()
        self.writer = Writer(self.folder, self.metrics)

    async def erase(
        self,
        ids: Sequence[str | int],
        reference: str | None,
        by: str | None = None,
        ignore_missing: bool = False,
        dry_run: bool = False,
    ) -> VerbResult:
        """As `Store.forget`, and `repeat` says if this reference had been carried out for these people before."""
        check_text("The request's reference", reference)
        return await self.writer.erase(Request(_tidied(ids), reference, None, ignore_missing, dry_run, by=by))

    async def rows(self, ids: Sequence[str | int], by: str | None = None) -> VerbResult:
        """An access request, as `Store.rows`."""
        return await self.writer.call(noticing(self.folder.rows), _tidied(ids), by=by)


def with_notices(result: Any) -> dict[str, Any]:
    return result | {"notices": result.notices}


def _tidied(ids: Sequence[str | int]) -> list[str]:
    if not 0 < len(ids) <= limits.IDS:
        raise InputError(f"Give from 1 to {limits.IDS:,} ids.")
    return tidy_ids(list(ids))


def _opened(path: Path, memory: float) -> ServedFolder:
    """A mistyped path must not become an empty folder, in which every request would seem complete."""
    folder, had_register = ServedFolder(path, memory=memory), is_register(path / REGISTER)
    if not had_register and not (path.is_dir() and discover(path).stores):
        raise InputError(f"{path} has no stores and no register. Give their folder, or run `delible init` on it.")
    try:
        folder.init()
    except StoreError as error:
        if not had_register:
            raise
        notify(str(error))  # the checks and the page will say so too
    return folder
