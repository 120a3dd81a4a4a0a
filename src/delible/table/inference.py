"""From a survey to decisions: which columns to use, and their kinds."""

import re
from collections.abc import Mapping

import pyarrow as pa

from delible.errors import InputError
from delible.messages import listed, notify, quoted, setting
from delible.readers import limits
from delible.readers.cells import FALSE, FORMS, TRUE, Cells
from delible.readers.chunk import fold
from delible.readers.dates import numbers_as_dates
from delible.table.identifying import identifies, is_named_like_a_person
from delible.table.schema import CATEGORICAL
from delible.table.sets import look_like_sets
from delible.table.survey import Evidence, Survey

_FEW = 20
#: A column with more categories is used only to predict, if they have `_REPEATS` rows each and there is `_ROOM`.
_MANY, _REPEATS, _ROOM = 191, 5, 2_000
_DATE_NAME = re.compile(r"(?i)dat(e|um)|born|birth|dob|joined|since|sign_?up|created|[ _](at|on|dt)$")
_ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z](Id|ID)$")


def infer_kinds(survey: Survey, given: Mapping[str, str], insist: bool, predicts: bool) -> dict[str, str]:
    """The columns to use and their kinds. `insist` means that the user listed the surveyed columns."""
    kinds: dict[str, str] = {}
    left_out: dict[str, list[str]] = {}
    many: dict[str, int] = {}
    for name, evidence in survey.columns.items():
        if "other" in evidence.signs and (insist or name in given):
            raise InputError(f"Column {quoted(name)} holds lists, times of day or binary data, which cannot be used.")
        kind = given.get(name) or kind_of(evidence)
        if kind == "category" and name not in given and look_like_sets(evidence.labels):
            notify(
                f"Column {quoted(name)} seems to list several values in a cell. For a feature of each value, give "
                f"{setting('kinds', {name: 'set'})}."
            )
        if not insist and name not in given and (reason := _objection(name, kind, evidence, survey.rows)):
            left_out.setdefault(reason, []).append(name)
            continue
        kinds[name] = kind
        if kind in CATEGORICAL and name not in given:
            _remark_on_categories(name, evidence)
            if not insist and "categorical" not in evidence.signs and len(evidence.labels) > _MANY:
                many[name] = len(evidence.labels)
        elif kind == "number" and name not in given and _may_be_dates(name, evidence):
            notify(
                f"Column {quoted(name)} may be a spreadsheet's serial dates, or YYYYMMDD. It is read as plain numbers. "
                f"For dates, give {setting('kinds', {name: 'date'})}."
            )
    room = _ROOM * predicts
    for name in sorted(many, key=lambda name: (many[name], name)):
        if (room := room - many[name]) < 0 or is_named_like_a_person(name):
            left_out.setdefault(f"many categories; name it in {setting('kinds')} to use it", []).append(name)
            del kinds[name]
    for reason, names in left_out.items():
        notify(f"Left out ({reason}): {listed(names, 30)}.")
    return kinds


def _may_be_dates(name: str, evidence: Evidence) -> bool:
    """Without a name that says so, they must be many and recent."""
    labels = evidence.labels - evidence.marks
    recent = len(labels) > 10 and all(re.fullmatch(r"4\d{4}(\.\d+)?|(19|20)\d{6}", text) for text in labels)
    if not labels or not (recent or _DATE_NAME.search(name)):
        return False
    return not numbers_as_dates(Cells(pa.array(labels)).read("point")).null_count


def _best_fit(evidence: Evidence) -> tuple[str, int]:
    kind = max(FORMS, key=evidence.fitting)
    return kind, evidence.fitting(kind)


def kind_of(evidence: Evidence) -> str:
    """A column of numbers or dates with a few stray texts keeps its kind, so that reading it points them out."""
    kind, fitting = _best_fit(evidence)
    strays, labels = evidence.filled - fitting, evidence.labels
    if kind == "number" and "zeros" in evidence.signs:
        return "category"
    if kind == "boolean":
        words = {text.lower() for text in labels}
        if not strays and words & set(TRUE) and words & set(FALSE):
            return kind
    elif evidence.marks and len(labels - evidence.marks) == 1:  # as blanks, "none" or "-" would take the one value
        return "category"
    elif "categorical" not in evidence.signs and (fitting >= strays or not evidence.filled):
        odd = strays + evidence.open_ended
        is_scale = len(labels) <= _FEW and odd > max(2, evidence.filled / 20)  # such as 1, 2, 3, 4+
        if len(evidence.misfits) <= _FEW and not is_scale:
            return kind
    # Among EU and APAC, NA is a region.
    return "code" if "NA" in evidence.texts and labels and all(map(_is_code, labels)) else "category"


def _is_code(text: str) -> bool:
    return bool(re.fullmatch("[A-Z]{2,5}", text)) and text not in ("YES", "MALE", "TRUE", "FALSE")


def _objection(name: str, kind: str, evidence: Evidence, rows: int) -> str | None:
    labels = evidence.texts if kind == "code" else evidence.labels
    if not evidence.filled:
        return "empty"
    if "other" in evidence.signs:
        return "not numbers, text or dates"
    if len(labels) == 1 and rows > 1 and (kind not in CATEGORICAL or evidence.filled == rows):
        return "constant"
    is_text = kind in CATEGORICAL and "categorical" not in evidence.signs
    if is_text and (evidence.many or is_free_text(labels, evidence.filled)):
        return "free text or codes"
    if kind in ("number", *CATEGORICAL) and identifies(name, kind == "number", evidence.owners):
        return f"identifies people; name it in {setting('columns')} or {setting('kinds')} to use it"
    if kind == "number" and looks_like_id(name, evidence, rows):
        return "looks like an id"
    return None


def looks_like_id(name: str, evidence: Evidence, rows: int) -> bool:
    return bool(_ID_NAME.search(name)) and len(evidence.labels) > min(_FEW, rows - 1)


def hardly_repeats(labels: set[str], filled: int) -> bool:
    return len(labels) > max(10, filled / 2) or len(labels) == filled > 3


def is_free_text(labels: set[str], filled: int) -> bool:
    sentences = sum(len(text) > 60 or (text.count(" ") >= 3 and text.endswith((".", "!", "?"))) for text in labels)
    too_many = len(labels) > min(limits.CATEGORIES, max(_MANY, filled / _REPEATS))
    return too_many or hardly_repeats(labels, filled) or 2 * sentences > len(labels)


def _remark_on_categories(name: str, evidence: Evidence) -> None:
    kind, fitting = _best_fit(evidence)
    if kind != "boolean" and 2 * fitting >= evidence.filled > 0 and "categorical" not in evidence.signs:
        why = "some have leading zeros" if "zeros" in evidence.signs else "not all are"
        notify(f"Column {quoted(name)} has {kind}s, but {why}, so it is read as categories. See {setting('kinds')}.")
    remark_on_spellings(name, evidence.labels)


def remark_on_spellings(name: str, labels: set[str]) -> None:
    if len({fold(label).rstrip(".") for label in labels}) < len(labels):
        notify(
            f"Column {quoted(name)} has categories that differ only in case, spacing, width or a final full stop. "
            "They count as different ones."
        )
