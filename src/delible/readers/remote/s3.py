"""Objects in S3, or in a store that speaks its protocol. Arrow takes its settings from the environment."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

import pyarrow as pa
from pyarrow import fs

from delible.errors import InputError
from delible.readers import folders, limits
from delible.readers.files import File


def read_s3(address: str) -> list[File]:
    """One object, or the tables under a prefix, chosen as a folder's are. The key is taken as it is written."""
    place = address.removeprefix("s3://").rstrip("/")
    if not re.fullmatch(r"[\w.-]+", bucket := place.partition("/")[0]):
        raise InputError(
            "The address must look like s3://BUCKET/KEY. Credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    name = f"s3://{place.partition('?')[0]}"  # what follows may be the signature of a link
    try:
        return _files(fs.FileSystem.from_uri(f"s3://{bucket}")[0], PurePosixPath(place), name)
    except (OSError, pa.ArrowException) as error:
        reason = str(error).replace(place.partition("?")[2] or "\0", "...").strip().rstrip(".")
        raise InputError(f"Cannot read {name}: {reason}.", "source") from None


def _files(s3: fs.FileSystem, place: PurePosixPath, name: str) -> list[File]:
    if not (found := _listing(s3, place)):
        raise InputError(f"{name} does not exist, or is empty.")
    held = 0

    @cache
    def fetch(path: PurePosixPath) -> File:
        nonlocal held
        limits.check_held(name, held := held + found[path][0])
        with s3.open_input_file(str(path)) as stream:
            return File(f"s3://{path}", Path("s3:", path), stream.read(), folders.trailing_partitions(path.parent))

    if place in found:
        files = [fetch(place)]
    else:
        names = sorted(path.relative_to(place) for path in found)
        chosen = folders.choose_listed(name, names, lambda one: fetch(place / one).head())
        files = [folders.placed(fetch(place / one), folders.trailing_partitions(place), one) for one in chosen]
    if any(file.head().startswith(folders.PARQUET_MAGIC) for file in files):
        folders.refuse_logged(name, _logs_above(s3, place))
    if _listing(s3, place) != found:
        raise InputError(f"{name} changed while it was read. Try again once it has been written.", "source")
    return files


def _listing(s3: fs.FileSystem, place: PurePosixPath) -> dict[PurePosixPath, tuple[int, int]]:
    """Each object's size and time."""
    own = s3.get_file_info(str(place))
    found = s3.get_file_info(fs.FileSelector(own.path, recursive=True)) if own.type == fs.FileType.Directory else [own]
    return {PurePosixPath(one.path): (one.size, one.mtime_ns) for one in found if one.is_file}


def _logs_above(s3: fs.FileSystem, place: PurePosixPath) -> list[PurePath]:
    """Those of a table that `place` is only a part of."""
    found = []
    for above in place.parents[:-1]:
        for pattern in folders.LOGS.values():
            with suppress(OSError):  # the credentials may reach only `place`
                found += s3.get_file_info(fs.FileSelector(f"{above}/{pattern.partition('/')[0]}", allow_not_found=True))
    return [PurePosixPath(one.path) for one in found]
