"""From a survey to the form that each column's values are written in, with a notice for each guess."""

import re

from delible.errors import InputError
from delible.messages import counted, listed, notify, quoted, setting
from delible.readers.cells import FORMS
from delible.readers.dates import YEARS_FROM
from delible.readers.reading import Reading
from delible.table.schema import Schema
from delible.table.survey import Evidence, Survey


def choose_forms(survey: Survey, schema: Schema, reading: Reading) -> dict[str, str]:
    """The form of each column that is not categorical. Where its own cells fit two, the other columns decide."""
    kinds = schema.kinds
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
    for name, kind in kinds.items():
        evidence = survey.columns.get(name, Evidence())
        _remark_on_errors(name, evidence, name in forms or schema.marks)
        if name in forms:
            _remark_on_values(name, kind, evidence, reading)
        if kind == "number" and evidence.open_ended and name != schema.target:
            notify(
                f"Column {quoted(name)} has {counted(evidence.open_ended, 'open-ended number')}. The likes of <1 and "
                ">20 are read as just beyond their bounds, 0.5 and 20.5, and 20+ as 20."
            )
    return forms


def _remark_on_errors(name: str, evidence: Evidence, are_blanks: bool) -> None:
    if evidence.errors:
        meaning = "a blank" if are_blanks else f"a category. If it is a blank, give it with {setting('Reading.blank')}"
        notify(f"Column {quoted(name)}: {listed(sorted(evidence.errors))} is read as {meaning}.")


def _remark_on_values(name: str, kind: str, evidence: Evidence, reading: Reading) -> None:
    column = f"Column {quoted(name)}"
    if kind != "date":
        if marks := sorted(evidence.marks - {"."}):
            meaning = "0" if kind == "number" else "no"
            notify(f"{column}: {listed(marks)} is read as a blank. If it means {meaning}, write that instead.")
        return
    if "short years" in evidence.signs and reading.years_from is None:
        notify(
            f"{column} has two-digit years, which are read from the dates' ends as {YEARS_FROM} to {YEARS_FROM + 99}. "
            f"For births, say, give {setting('Reading.years_from', 1930)}."
        )
    if evidence.fitting("number"):
        notify(f"{column} has numbers, which are read as a spreadsheet's days since 1899-12-30, or as YYYYMMDD.")
    # The first of 1970 is also a birthday.
    usual = max(1, evidence.filled / 100)
    if days := sorted(day for day, count in evidence.placeholders.items() if day != "1970-01-01" or count > usual):
        notify(
            f"{column} has the date {listed(days, quote=False)}, which is kept and may outweigh the others. "
            f"If it stands for none, give it with {setting('Reading.blank')}, as the file writes it."
        )


def _undecided(name: str, kind: str, evidence: Evidence) -> str:
    texts = evidence.labels
    if kind == "date":
        if all(re.match(r"\d+\.\d+\.", text) for text in texts):
            return "dmy"  # nobody writes the month first with dots
        raise InputError(
            f"The dates in column {quoted(name)} could have the day or the month first. Give "
            f"{setting('Reading.dates', 'dmy')} or {setting('Reading.dates', 'mdy')}."
        )
    pointed = sum("." in text for text in texts)
    # A program that writes three decimals every time writes them for whole numbers too.
    if any("," in text for text in texts) or (pointed > 2 and any(re.fullmatch(r"-?[1-9]\d*", t) for t in texts)):
        raise InputError(
            f"In column {quoted(name)}, a mark before three digits could be for decimals or for thousands. "
            f"Give {setting('Reading.decimal', 'point')} (as in 1,234.5) or {setting('Reading.decimal', 'comma')} (as "
            "in 1.234,5)."
        )
    notify(
        f"In column {quoted(name)}, points are read as decimal. If they mark thousands, give "
        f"{setting('Reading.decimal', 'comma')}."
    )
    return "point"
