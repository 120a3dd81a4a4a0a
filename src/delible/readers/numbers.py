"""Numbers as people write them: with thousands marks, a decimal point or comma, a currency or a percent sign."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

CURRENCY = "[$€£¥₹]"
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # decimal, thousands


def _grammar(decimal: str, thousands: str) -> str:
    # Groups of two occur in India: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}|([ '’]\d{{3}})+)"
    return rf"(?i)^[+-]?(((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$"


def parse_plain(texts: pa.Array) -> pa.Array | None:
    """The numbers, if all are written as a program would write them."""
    try:
        texts[:50].cast(pa.float64())  # failing on all of a long column is slow
        return texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def parse_numbers(texts: pa.Array, style: str) -> pa.Array:
    """Each text's number in the style "point" or "comma", and null where it has none."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        folded = [text and unicodedata.normalize("NFKC", text).replace("−", "-") for text in texts.to_pylist()]
        texts = pa.array(folded, texts.type)
    texts = pc.replace_substring_regex(texts, f" ?{CURRENCY} ?", "", max_replacements=1)
    texts = pc.replace_substring_regex(texts, r"^\((.*\d)\)$", r"-\1")  # an accountant's minus
    texts = pc.replace_substring_regex(texts, " ?%$", "e-2")
    decimal, thousands = _MARKS[style]
    texts = pc.if_else(pc.match_substring_regex(texts, _grammar(decimal, thousands)), texts, None)
    texts = pc.replace_substring_regex(texts, f"[{thousands} '’]", "")
    return pc.replace_substring(texts, decimal, ".").cast(pa.float64())
