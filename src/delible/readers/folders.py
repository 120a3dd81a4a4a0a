"""Which files of a folder or a zip are its table, and what their places say."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath

from delible.errors import InputError
from delible.messages import listed, notify
from delible.readers.files import CODECS, File, named_file, open_zip, read_member

PARQUET_MAGIC = b"PAR1\x15"
_TABLES = (
    *(".csv", ".tsv", ".tab", ".data", ".jsonl", ".ndjson", ".npy"),
    *(".parquet", ".pq", ".parq", ".arrow", ".arrows", ".feather", ".ipc"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
)
#: Beside a table these are notes, metadata or a copy. The first that a folder has is read.
_LAST_RESORTS = (".txt", ".json", ".zip")
#: In these layouts a log says which files are current, so loose files bring deleted people back.
LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/[v0-9][0-9]*.metadata.json*"}
_COMMITS = re.compile(r"(^|/)(_committed_|_spark_metadata/)")
_LITTER = re.compile(r"(^|/)(\._|~\$|__MACOSX/)")


def layout_of(folder: Path) -> str | None:
    return next((layout for layout, pattern in LOGS.items() if any(folder.glob(pattern))), None)


def folder_files(folder: Path) -> list[File]:
    """A Delta table counts as one file."""
    names = sorted(path.relative_to(folder) for path in _walk(folder))
    if names == [Path()]:
        return [File(str(folder), folder.absolute())]
    tables = [name for name in names if (folder / name).is_dir() and not (folder / name).is_symlink()]
    loose = [name for name in names if name not in tables]

    def head(name: PurePath) -> bytes | None:
        return named_file(folder / name).head() if (folder / name).is_file() else None

    chosen = _choose(str(folder), loose, head, [name for name in tables if not _is_hidden(name)])
    above = trailing_partitions(folder)
    return [
        File(str(folder / name), (folder / name).absolute(), None, above + _partitions(name.parent.parts))
        for name in chosen
    ]


def _walk(folder: Path) -> Iterator[Path]:
    """Files, links and Delta tables. Unlike `rglob`, it does not pass over a folder that may not be read."""
    if layout := layout_of(folder):
        if layout != "Delta":
            raise _logged(str(folder), layout)
        yield folder
        return
    for entry in list(os.scandir(folder)):
        if not entry.is_dir(follow_symlinks=False):
            yield Path(entry)
        elif os.access(entry, os.R_OK) or not (entry.name == "lost+found" or _is_hidden(PurePath(entry.name))):
            yield from _walk(Path(entry))


def _logged(name: str, layout: str) -> InputError:
    advice = (
        "Give the table's own folder, unpacked and on this machine."
        if layout == "Delta"
        else "Export its current rows as Parquet."
    )
    return InputError(f"{name} belongs to a table in the {layout} format, whose files keep deleted rows. {advice}")


def refuse_parts_of_tables(files: Sequence[File]) -> None:
    """As when a pattern such as table/*.parquet picks them."""
    parts = {file.path.resolve().parent: file for file in files if file.data is None and file.path.suffix == ".parquet"}
    for folder, file in {above: file for own, file in parts.items() for above in (own, *own.parents)}.items():
        if layout := layout_of(folder):
            raise _logged(file.name, layout)


def zipped_files(file: File) -> list[File]:
    """The tables in a zip. A workbook is a zip too, and stands for itself."""
    with open_zip(file, "zip or workbook") as archive:
        members = {PurePosixPath(name): name for name in archive.namelist() if not name.endswith("/")}
        if {"[Content_Types].xml", "META-INF/manifest.xml", "xl/workbook.xml"} & set(members.values()):
            return [file]
        if len(members) < sum(not name.endswith("/") for name in archive.namelist()):
            raise InputError(f"{file.name} holds two files of one name. Pack it again.")
        held = {
            name: File(f"{file.name}/{name}", Path(name), read_member(archive, own)) for name, own in members.items()
        }
    chosen = choose_listed(file.name, sorted(held), lambda name: held[PurePosixPath(name)].head())
    return [placed(held[PurePosixPath(name)], file.partitions, name) for name in chosen]


def choose_listed(source: str, names: Sequence[PurePath], head: Callable[[PurePath], bytes]) -> list[PurePath]:
    """The tables among files that are not on this disk."""
    refuse_logged(source, names)
    return _choose(source, names, head, [])


def refuse_logged(source: str, names: Sequence[PurePath]) -> None:
    for layout, pattern in LOGS.items():
        if any(part.match(pattern) for name in names for part in (name, *name.parents)):
            raise _logged(source, layout)


def placed(file: File, above: str, name: PurePath) -> File:
    return replace(file, partitions=above + _partitions(name.parent.parts))


def _choose(
    source: str, names: Sequence[PurePath], head: Callable[[PurePath], bytes | None], tables: Sequence[PurePath]
) -> list[PurePath]:
    """Those to read, beside some known `tables`. `head` gives a file's first bytes, and None for a link to no file."""
    shown = [name for name in names if not _is_hidden(name)]
    chosen = [*tables, *(name for name in shown if _is_table(name, head))]
    for suffix in _LAST_RESORTS:
        chosen = chosen or [name for name in shown if _suffix(name) == suffix and name.stem.lower() != "readme"]
    hidden = [name for name in names if _suffix(name) in _TABLES and not _LITTER.search(name.as_posix())]
    others = [name.as_posix() for name in sorted({*shown, *hidden} - set(chosen))]
    if not chosen:
        raise InputError(f"{source} holds no tables, only {listed(others)}." if others else f"{source} is empty.")
    if others:
        notify(f"{source}: did not read {listed(others)}.")
    if any(_COMMITS.search(name.as_posix()) for name in names):
        notify(f"{source} has Spark's list of committed files, which is not read: superseded files count too.")
    stems = Counter(_plain(name).with_suffix("").as_posix() for name in chosen if _suffix(name) in _TABLES)
    if twice := [stem for stem, count in stems.items() if count > 1]:
        notify(f"{source} has {listed(twice)} in several formats, and all are read. Copies would count twice.")
    return sorted(chosen)


def _is_table(name: PurePath, head: Callable[[PurePath], bytes | None]) -> bool:
    """Hive and Athena give their Parquet files no extension."""
    if not _suffix(name)[1:].isalpha():
        return (head(name) or b"").startswith(PARQUET_MAGIC)
    return _suffix(name) in _TABLES


def _is_hidden(name: PurePath) -> bool:
    """Names that start like these are the markers, checksums and lock files of other programs."""
    return any(part.startswith((".", "~$")) or (part.startswith("_") and "=" not in part) for part in name.parts)


def _plain(name: PurePath) -> PurePath:
    return name.with_suffix("") if name.suffix.lower() in (*CODECS, ".xz") else name


def _suffix(name: PurePath) -> str:
    return _plain(name).suffix.lower()


def _partitions(folders: Sequence[str]) -> str:
    return "".join(f"{folder}/" for folder in folders if "=" in folder[1:])


def trailing_partitions(folder: PurePath) -> str:
    """Those that end a path, so that a table's parts mean the same when they are named one by one."""
    return trailing_partitions(folder.parent) + own if (own := _partitions([folder.name])) else ""
