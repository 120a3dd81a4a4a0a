"""Ids that differ only in form: 17850 and 17850.0, case, spaces, or leading zeros. They may be one person's."""

import re
import unicodedata

_IGNORED, _LEADING_ZEROS = re.compile(r"[.,]0+$|[\s'\",;]"), re.compile(r"(?<![0-9])0+(?=[0-9])")


def other_forms(ids: list[str]) -> list[str]:
    """For the log, so that `Watch` knows them."""
    return [form for id_ in ids if (form := loose(id_)) != id_]


def loose(id_: str) -> str:
    """The form that all of an id's lookalikes share."""
    if not id_.isascii():
        id_ = "".join(char for char in id_.replace("İ", "i") if unicodedata.category(char) != "Cf")
    return _LEADING_ZEROS.sub("", _IGNORED.sub("", id_.lower()))
