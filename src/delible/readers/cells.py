"""A stretch of one column as it came, and its reading in each form that it might have."""

import unicodedata
from collections.abc import Iterable
from functools import cached_property
from string import ascii_lowercase

import pyarrow as pa
import pyarrow.compute as pc

from delible.exact.ids import TEXT
from delible.readers.arrays import usable
from delible.readers.dates import TIMESTAMP, YEARS_FROM, parse_dates, typed_dates
from delible.readers.numbers import parse_numbers, parse_plain
from delible.readers.reading import Reading

#: The forms that each kind of value can be written in.
FORMS = {"number": ("point", "comma"), "boolean": ("boolean",), "date": ("dmy", "mdy")}
TYPES = {"number": pa.float64(), "boolean": pa.bool_(), "date": TIMESTAMP, "category": TEXT, "code": TEXT, "set": TEXT}

#: In any case, these are blanks in all but ids and codes.
BLANKS = ("?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n")
#: Exporters' marks for a blank, and spreadsheets' errors. Among categories they are blanks if `Schema.marks` says so.
MARKS = (
    *("#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#calc!", "#spill!", "#error!", "#n/a n/a"),
    *("#nv", "#wert!", "#n/b", "#n/d", "#н/д", "#¡nulo!", "#nul!", "#leer!", "err:502"),
    *("(null)", "<null>", "[null]", "{null}", "(blank)", "<nil>", "<missing>", "<undefined>", "na_character_"),
    *("1.#qnan", "-1.#qnan", "1.#ind", "-1.#ind", "nan(ind)", "-nan(ind)", "na_real_", "na_integer_"),
)
#: These too, where they cannot be a category. SAS and Stata write .a to .z.
NO_VALUES = (
    *("none", "-", "--", "—", "\u2013", ".", "..", "-nan", "nil", "missing", "undefined", "n.a.", "n/d"),
    *("0000-00-00", "0000-00-00 00:00:00", "00.00.0000", "00/00/0000"),
    *(f".{letter}" for letter in ascii_lowercase + "_"),
    *MARKS,
)
_DEFAULTS = Reading()
TRUE, FALSE = ("true", "yes", "t", "y", "1"), ("false", "no", "f", "n", "0")


def tidy(texts: pa.Array) -> pa.Array:
    """Without outer spaces, with accents composed, and null if empty."""
    texts = pc.utf8_trim_whitespace(texts.cast(TEXT))
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        # Arrow's own `utf8_normalize` decomposes when asked to compose.
        coded = texts.dictionary_encode()
        composed = [unicodedata.normalize("NFC", text.strip("\ufeff")) for text in coded.dictionary.to_pylist()]
        texts = pa.array(composed, TEXT).take(coded.indices)
    return _null_where(pc.invert(pc.binary_length(texts).cast(pa.bool_())), texts)


def _null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.nulls(len(values), values.type), values) if pc.any(mask).as_py() else values


def among(texts: pa.Array, words: Iterable[str]) -> pa.Array:
    """In any case."""
    return pc.is_in(pc.utf8_lower(texts), pa.array([word.lower() for word in words], TEXT))


def without(texts: pa.Array, words: Iterable[str]) -> pa.Array:
    return _null_where(among(texts, words), texts)


class Cells:
    """Readings are kept, so that a table in memory is parsed once for both its survey and its records."""

    def __init__(self, values: pa.Array, reading: Reading = _DEFAULTS) -> None:
        self.categorical = pa.types.is_dictionary(values.type)
        self.values = usable(values).dictionary_decode() if self.categorical else usable(values)
        self.reading = reading
        if reading.blank and self.typed == "date":
            days = typed_dates(self.values).cast(pa.date32(), safe=False).cast(TEXT)
            self.values = _null_where(among(days, reading.blank), self.values)
        self._readings: dict[str, pa.Array] = {}

    @cached_property
    def typed(self) -> str | None:
        """The kind that the values' own type gives them: None for text, and "other" for such as lists."""
        type_, types = self.values.type, pa.types
        if types.is_integer(type_) or types.is_floating(type_) or types.is_decimal(type_) or types.is_duration(type_):
            return "number"
        if types.is_boolean(type_):
            return "boolean"
        if types.is_timestamp(type_) or types.is_date(type_):
            return "date"
        return None if type_ in (pa.string(), TEXT, pa.null()) else "other"

    @cached_property
    def ids(self) -> pa.Array:
        return tidy(self.values)

    @cached_property
    def codes(self) -> pa.Array:
        """The values as text, of which only the empty and the user's own markers are blank."""
        values = self.values
        if self.typed == "other":
            return pa.array([None if value is None else str(value) for value in values.to_pylist()], TEXT)
        if pa.types.is_floating(values.type):
            values = _null_where(pc.is_nan(values), values)
        texts = tidy(values)
        return without(texts, self.reading.blank) if self.reading.blank else texts

    @cached_property
    def categories(self) -> pa.Array:
        return without(self.codes, BLANKS)

    @cached_property
    def texts(self) -> pa.Array:
        """The cells that should be numbers, booleans or dates, if the column is one of those."""
        return without(self.codes, BLANKS + NO_VALUES)

    @cached_property
    def plain(self) -> pa.Array | None:
        """The numbers, if every cell is blank or plainly one."""
        numbers = None
        if not self.reading.blank:
            numbers = parse_plain(self.values) if self.typed is None else self._typed_numbers()
        if numbers is None and self.typed in (None, "number"):
            numbers = parse_plain(self.texts)
        return None if numbers is None else _null_where(pc.is_nan(numbers), numbers)

    def _typed_numbers(self) -> pa.Array | None:
        if self.typed != "number" or pa.types.is_decimal(self.values.type):  # a decimal's text rounds properly
            return None
        if pa.types.is_duration(self.values.type):
            microseconds = self.values.cast(pa.duration("us"), safe=False).cast(pa.int64())
            return pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
        return self.values.cast(pa.float64(), safe=False)

    @property
    def filled(self) -> pa.Array:
        """Null in just the cells that are blank for a number, boolean or date."""
        return self.plain if self.plain is not None else self.values if self.typed else self.texts

    def read(self, form: str) -> pa.Array:
        """The values in one of `FORMS`, with null for the blanks and for the cells that do not fit it."""
        if form not in self._readings:
            self._readings[form] = self._read(form)
        return self._readings[form]

    def _read(self, form: str) -> pa.Array:
        if form in FORMS["number"]:
            if self.plain is not None and (form == "point" or self.typed):
                return self.plain
            return parse_numbers(self.texts, form)
        if form in FORMS["date"]:
            if self.typed == "date":
                return typed_dates(self.values)
            return parse_dates(self.texts, form, self.reading.years_from or YEARS_FROM)
        true, false = among(self.texts, TRUE), among(self.texts, FALSE)
        return _null_where(pc.invert(pc.or_(true, false)), true)
