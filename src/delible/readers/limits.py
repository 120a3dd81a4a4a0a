"""The most that a table may hold. `docs/tables.md` states these."""

from delible.errors import InputError
from delible.messages import setting

COLUMNS = 5_000
CATEGORIES = 1_000  # in one column
CLASSES = 200  # of a target
FEATURES = 10_000  # numeric columns and categories together
ROWS = 2**31 - 1
CELL_BYTES = 2**20
LINE_BYTES = 2**24
HELD_BYTES = 2**30  # of what is read whole: a pipe, a zip, a workbook or JSON
SHEET_CELLS = 50_000_000
UNPACKED_RATIO = 200
COLUMNAR_RATIO = 2_000  # constant columns pack far better than text does
UNPACKED_FREE = 2**26  # any file may unpack to this many bytes


def check_unpacked(source: str, packed: int, unpacked: int, ratio: int = UNPACKED_RATIO) -> None:
    if unpacked > max(UNPACKED_FREE, ratio * packed):
        raise InputError(
            f"{source} unpacks to over {ratio:,} times its size, which is the limit. If it is a real table, "
            "save it without compression."
        )


def check_held(source: str, size: int) -> None:
    if size > HELD_BYTES:
        raise InputError(
            f"{source} holds over {HELD_BYTES:,} bytes, the limit for what is read whole. Save it as a CSV or "
            "Parquet file, which is read in parts."
        )


def check_sheet(source: str, rows: int, columns: int) -> None:
    check_columns(source, columns)
    if rows * columns > SHEET_CELLS:
        raise InputError(f"{source} has a sheet that spans over the limit of {SHEET_CELLS:,} cells.")


def check_columns(source: str, count: int) -> None:
    if count > COLUMNS:
        raise InputError(f"{source} has {count:,} columns, and the limit is {COLUMNS:,}.")


def check_classes(name: str, count: int) -> None:
    if count > CLASSES:
        raise InputError(
            f"The target {name!r} has more than {CLASSES} different values, which is the limit for classes. Group "
            f"them or, if they are amounts, give {setting('task', 'regression')}."
        )


def check_categories(name: str, count: int) -> None:
    if count > CATEGORIES:
        raise InputError(
            f"Column {name!r} has more than {CATEGORIES:,} categories, which is the limit. Group them, or leave the "
            f"column out with {setting('exclude')}."
        )
