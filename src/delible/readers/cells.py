"""A stretch of one column as it came, and its reading in each form that it might have."""

import unicodedata
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from delible.exact.ids import TEXT
from delible.readers.dates import TIMESTAMP, parse_dates
from delible.readers.numbers import parse_numbers, parse_plain

#: The forms that each kind of value can be written in.
FORMS = {"number": ("point", "comma"), "boolean": ("boolean",), "date": ("dmy", "mdy")}
TYPES = {"number": pa.float64(), "boolean": pa.bool_(), "date": TIMESTAMP, "category": TEXT, "code": TEXT}

#: In any case, these are blanks in all but ids and codes.
BLANKS = ("?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n")
#: These too, where they cannot be a category.
NO_VALUES = ("none", "-", "--", "—", ".", "-nan")
_TRUE, _FALSE = ("true", "yes", "t", "y"), ("false", "no", "f", "n")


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


def _among(texts: pa.Array, words: tuple[str, ...]) -> pa.Array:
    return pc.is_in(pc.utf8_lower(texts), pa.array(words, TEXT))


class Cells:
    """Readings are kept, so that a table in memory is parsed once for both its survey and its records."""

    def __init__(self, values: pa.Array, blank_texts: tuple[str, ...] = ()) -> None:
        self.categorical = pa.types.is_dictionary(values.type)
        self.values = values.dictionary_decode() if self.categorical else values
        self.blank_texts = blank_texts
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
        return None if type_ in (pa.string(), TEXT, pa.string_view(), pa.null()) else "other"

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
        return (
            _null_where(_among(texts, tuple(text.lower() for text in self.blank_texts)), texts)
            if self.blank_texts
            else texts
        )

    @cached_property
    def categories(self) -> pa.Array:
        return _null_where(_among(self.codes, BLANKS), self.codes)

    @cached_property
    def texts(self) -> pa.Array:
        """The cells that should be numbers, booleans or dates, if the column is one of those."""
        return _null_where(_among(self.codes, BLANKS + NO_VALUES), self.codes)

    @cached_property
    def plain(self) -> pa.Array | None:
        """The numbers, if every cell is blank or plainly one."""
        numbers = None
        if not self.blank_texts:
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
            return self.values.cast(TIMESTAMP, safe=False) if self.typed == "date" else parse_dates(self.texts, form)
        true, false = _among(self.texts, (*_TRUE, "1")), _among(self.texts, (*_FALSE, "0"))
        return _null_where(pc.invert(pc.or_(true, false)), true)
