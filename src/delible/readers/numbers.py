"""Numbers as people write them: with thousands marks, a decimal point or comma, a currency or a percent sign.

An open-ended one, such as <4, lies half a unit of its last digit beyond its bound. One such as 20+ is its bound.
"""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

CURRENCY = "[$€£¥₹]"
_BELOW, _ABOVE = "(?i)^(<[^=]|under |below |less than )", "(?i)^(>[^=]|over |above |more than )"
#: What stands beside the bound of an open-ended number.
OPEN_END = r"(?i)^([<>]=?|[≤≥]|under |below |less than |over |above |more than ) *|( ?\+| or (more|less))$"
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
    below, above = (pc.match_substring_regex(texts, side) for side in (_BELOW, _ABOVE))
    texts = pc.replace_substring_regex(without_open_ends(texts), f" ?{CURRENCY} ?", "", max_replacements=1)
    texts = pc.replace_substring_regex(texts, r"^\((.*\d)\)$", r"-\1")  # an accountant's minus
    texts = pc.replace_substring_regex(texts, " ?%$", "e-2")
    decimal, thousands = _MARKS[style]
    texts = pc.if_else(pc.match_substring_regex(texts, _grammar(decimal, thousands)), texts, None)
    texts = pc.replace_substring_regex(texts, f"[{thousands} '’]", "")
    texts = pc.replace_substring(texts, decimal, ".")
    for side, picked in ((-1, below), (1, above)):
        if pc.any(picked).as_py():
            bounds = pc.if_else(picked, texts, None).dictionary_encode()
            beyond = pa.array([_beyond(bound, side) for bound in bounds.dictionary.to_pylist()], texts.type)
            texts = pc.if_else(picked, beyond.take(bounds.indices), texts)
    return texts.cast(pa.float64())


def without_open_ends(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, OPEN_END, "", max_replacements=1)


def _beyond(bound: str, side: int) -> str | None:
    if not (parts := re.fullmatch(r"([+-]?\d{0,99})\.?(\d{0,99})(?:[eE]([+-]?\d{1,9}))?", bound)):
        return None
    whole, fraction, exponent = parts.groups()
    return f"{10 * int(whole + fraction) + 5 * side}e{int(exponent or 0) - len(fraction) - 1}"
