"""Ids that differ only in form, and so may be one person's: 17850 and 17850.0, or a UUID with and without its dashes.

Two ids are lookalikes if they share one of their `forms`. Logs hold pseudonyms of forms, so a form may be added here
but never changed.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from urllib.parse import unquote

_IGNORED, _LEADING_ZEROS = re.compile(r"[.,]0+$|[\s'\",;]"), re.compile(r"(?<![0-9])0+(?=[0-9])")
_LONG_NUMBER = "[1-9][0-9]{15,39}"
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")


def loose(id_: str) -> str:
    """Without case, spaces, quotes, leading zeros or a final .0."""
    if not id_.isascii():
        id_ = "".join(char for char in id_.replace("İ", "i") if unicodedata.category(char) != "Cf")
    return _LEADING_ZEROS.sub("", _IGNORED.sub("", id_.lower()))


def _digits(id_: str) -> str:
    return re.sub("[^0-9]", "", id_)


def _ungrouped(id_: str) -> str:
    """Not where the marks' places tell ids apart, as in a short id, a key of two parts or an IP address."""
    is_key = re.fullmatch(r"[0-9]+\D([0-9]{1,3}|[0-9]{5,})|([0-9]{1,3}\.){3}[0-9]{1,3}", id_)
    return id_ if is_key or len(_digits(id_)) < 8 else _digits(id_)


def _in_full(id_: str) -> str:
    number = Decimal(id_.replace(",", "."))
    return str(int(number)) if number == int(number) else id_


def _with_case_suffix(id_: str) -> str:
    """Salesforce's longer form, whose last three characters say which of the others are capitals."""
    fives = (id_[start : start + 5] for start in (0, 5, 10))
    capitals = (sum(char.isupper() << place for place, char in enumerate(five)) for five in fives)
    suffix = "".join("ABCDEFGHIJKLMNOPQRSTUVWXYZ012345"[bits] for bits in capitals)
    return id_ + suffix if "00" in id_[3:] and not id_.isdecimal() else id_


#: What other programs make of an id, and the way back from the pattern's group. They are tried in turn.
_REWRITES: list[tuple[str, Callable[[str], str]]] = [
    (
        "(.*[\u2010-\u2015\u2212\uff00-\uffef].*)",
        lambda id_: unicodedata.normalize("NFKC", id_).translate(_DASHES),
    ),  # full-width or typeset
    (r'="(.+)"', str),  # guarded against a spreadsheet
    (r"(?i:b|u|n|ObjectId\(|UUID\(|NumberLong\(|np\.str_\()['\"](.+)['\"]\)?", str),  # as a language prints it
    (r"(?:NumberLong|np\.u?int[0-9]+)\(([0-9]+)\)", str),
    (r"[\[{(](.+)[\]})]", str),
    (r"(.+%40.+)", unquote),
    (r"(?:.*<|(?i:mailto:))([^<>]+@[^<>]+)>?", str),
    (r"(?i:urn:uuid:|0x|\\x|#|tel:)(.+)", str),
    (r"([0-9a-fA-F]{32})", lambda id_: "-".join([id_[:8], id_[8:12], id_[12:16], id_[16:20], id_[20:]])),
    (r"([0-9]{1,40}(?:[.,][0-9]{1,40})?[eE]\+?0{0,2}[0-3]?[0-9])", _in_full),
    (r"([1-9][0-9]{0,2}(?:[._][0-9]{3})+)(?:,0+)?", _digits),  # thousands
    (r"(\+[0-9][0-9 ()./-]+)", lambda id_: _digits(id_.replace("(0)", ""))),  # a spreadsheet drops a phone's plus
    (r"(\(?[0-9]{2,}(?:[ ()./-]+[0-9]{2,})+(?:-[0-9])?)", _ungrouped),
    (r"([0-9]+)[L.]", str),
    (r"([0-9a-zA-Z]{15})", _with_case_suffix),
]
_COMPILED = [(re.compile(pattern), rewrite) for pattern, rewrite in _REWRITES]
_REWRITTEN = re.compile("|".join(pattern for pattern, _ in _REWRITES))
#: Any id with a `usual` form of its own, or with `roundings`, matches this. Arrow takes it too.
UNUSUAL = f"^(?:{_REWRITTEN.pattern}|{_LONG_NUMBER})$"


def usual(id_: str) -> str:
    """As the system that issued it would write it."""
    if not (id_.isascii() and id_.isdecimal() and len(id_) < 32) and _REWRITTEN.fullmatch(id_):
        for pattern, rewrite in _COMPILED:
            if match := pattern.fullmatch(id_):
                id_ = rewrite(match[1])
    return id_


def forms(id_: str) -> set[str]:
    return {loose(id_)} if (other := usual(id_)) == id_ else {loose(id_), loose(other)}


def other_forms(ids: list[str]) -> list[str]:
    """For the log, so that `Watch` knows them."""
    return [form for id_ in ids for form in sorted(forms(id_) - {id_})]


def roundings(id_: str) -> set[str]:
    """What a float or a spreadsheet leaves of a long number. Neighbours share these, so they are no `forms`."""
    if not re.fullmatch(_LONG_NUMBER, id_ := usual(id_)):
        return set()
    cut = [Context(15, rounding).create_decimal(id_) for rounding in (ROUND_DOWN, ROUND_HALF_UP)]
    return {str(int(number)) for number in (*cut, Decimal(float(id_)), Decimal(repr(float(id_))))}


def lookalikes_among(stored: Iterable[str], ids: list[str]) -> dict[str, list[str]]:
    """Those of each id that has any, but for the ids themselves. Here one may also be a rounding of the other."""
    by_form, by_rounding = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for id_ in set(stored) - set(ids):
        for index, keys in ((by_form, forms(id_)), (by_rounding, roundings(id_))):
            for key in keys:
                index[key].add(id_)

    def alike(id_: str) -> list[str]:
        found = [by_form[key] for key in forms(id_) | roundings(id_)] + [by_rounding[key] for key in forms(id_)]
        return sorted(set().union(*found))

    return {id_: some for id_ in ids if by_form and (some := alike(id_))}
