"""From a survey to decisions: each column's kind, and the form that its values are written in."""

import re
from collections.abc import Mapping

from delible.errors import InputError
from delible.messages import listed, log, quoted
from delible.readers.cells import BLANKS, FORMS
from delible.readers.chunk import fold
from delible.readers.reading import Reading
from delible.table.schema import CATEGORICAL
from delible.table.survey import MANY, Evidence, Survey

_FEW = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z](Id|ID)$")


def infer_kinds(survey: Survey, given: Mapping[str, str], insist: bool) -> dict[str, str]:
    """The columns to use and their kinds. `insist` means that the user listed the surveyed columns."""
    kinds: dict[str, str] = {}
    left_out: dict[str, list[str]] = {}
    for name, evidence in survey.columns.items():
        if "other" in evidence.signs and (insist or name in given):
            raise InputError(f"Column {quoted(name)} holds lists, times of day or binary data, which cannot be used.")
        kind = given.get(name) or kind_of(evidence)
        if not insist and name not in given and (reason := _objection(name, kind, evidence, survey.rows)):
            left_out.setdefault(reason, []).append(name)
            continue
        kinds[name] = kind
        if kind in CATEGORICAL and name not in given:
            _remark_on_categories(name, evidence)
        elif kind == "number" and name not in given and _are_serial_dates(evidence):
            log.warning(f"Column {quoted(name)} may be a spreadsheet's serial dates. It is read as plain numbers.")
    for reason, names in left_out.items():
        log.warning(f"Left out ({reason}): {listed(names, 30)}.")
    return kinds


def _are_serial_dates(evidence: Evidence) -> bool:
    """Days since 1900 that fall between 2009 and 2036."""
    return len(labels := evidence.labels) > 10 and all(re.fullmatch(r"4\d{4}(\.\d+)?", text) for text in labels)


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
        if not strays and len(labels) > 1:
            return kind
    elif "categorical" not in evidence.signs and (fitting >= strays or not evidence.filled):
        is_scale = len(labels) <= _FEW and strays > max(2, evidence.filled / 20)  # such as 1, 2, 3, 4+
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
    if kind in CATEGORICAL and "categorical" not in evidence.signs and is_free_text(labels, evidence.filled):
        return "free text or codes"
    if kind == "number" and looks_like_id(name, evidence, rows):
        return "looks like an id"
    return None


def looks_like_id(name: str, evidence: Evidence, rows: int) -> bool:
    return bool(_ID_NAME.search(name)) and len(evidence.labels) > min(_FEW, rows - 1)


def hardly_repeats(labels: set[str], filled: int) -> bool:
    return len(labels) > max(10, filled / 2) or len(labels) == filled > 3


def is_free_text(labels: set[str], filled: int) -> bool:
    sentences = sum(len(text) > 60 or (text.count(" ") >= 3 and text.endswith((".", "!", "?"))) for text in labels)
    return len(labels) > MANY - len(BLANKS) or hardly_repeats(labels, filled) or 2 * sentences > len(labels)


def _remark_on_categories(name: str, evidence: Evidence) -> None:
    kind, fitting = _best_fit(evidence)
    if kind != "boolean" and 2 * fitting >= evidence.filled > 0 and "categorical" not in evidence.signs:
        why = "some have leading zeros" if "zeros" in evidence.signs else "not all are"
        log.warning(f"Column {quoted(name)} has {kind}s, but {why}, so it is read as categories. See --kind.")
    remark_on_spellings(name, evidence.labels)


def remark_on_spellings(name: str, labels: set[str]) -> None:
    if len({fold(label).rstrip(".") for label in labels}) < len(labels):
        log.warning(
            f"Column {quoted(name)} has categories that differ only in case, spacing, width or a final full stop. "
            "They count as different ones."
        )


def choose_forms(survey: Survey, kinds: Mapping[str, str], reading: Reading) -> dict[str, str]:
    """The form of each column that is not categorical. Where its own cells fit two, the other columns decide."""
    forms = {name: "boolean" for name, kind in kinds.items() if kind == "boolean"}
    for kind, given in (("number", reading.decimal), ("date", reading.dates)):
        one, other = FORMS[kind]
        columns = {name: survey.columns.get(name, Evidence()) for name in kinds if kinds[name] == kind}
        leads = {name: evidence.fits[one] - evidence.fits[other] for name, evidence in columns.items()}
        proven = {name: one if lead > 0 else other for name, lead in leads.items() if lead}
        custom = next(iter(proven.values())) if len(set(proven.values())) == 1 else None
        for name, evidence in columns.items():
            if kind in evidence.signs or name in proven:
                forms[name] = given or proven.get(name) or custom or _undecided(name, kind, evidence)
            else:
                forms[name] = one
    return forms


def _undecided(name: str, kind: str, evidence: Evidence) -> str:
    texts = evidence.labels
    if kind == "date":
        if all(re.match(r"\d+\.\d+\.", text) for text in texts):
            return "dmy"  # nobody writes the month first with dots
        raise InputError(
            f"The dates in column {quoted(name)} could have the day or the month first. Give --dates dmy or mdy."
        )
    pointed = sum("." in text for text in texts)
    # A program that writes three decimals every time writes them for whole numbers too.
    if any("," in text for text in texts) or (pointed > 2 and any(re.fullmatch(r"-?[1-9]\d*", t) for t in texts)):
        raise InputError(
            f"In column {quoted(name)}, a mark before three digits could be for decimals or for thousands. "
            "Give --decimal point (as in 1,234.5) or --decimal comma (as in 1.234,5)."
        )
    log.warning(f"In column {quoted(name)}, points are read as decimal. If they mark thousands, give --decimal comma.")
    return "point"
