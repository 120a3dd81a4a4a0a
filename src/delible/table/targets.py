"""The column that a model learns to predict: whether it holds classes or amounts."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.messages import listed, notify, quoted, setting
from delible.readers import limits
from delible.readers.chunk import fold
from delible.table import inference
from delible.table.identifying import identifies
from delible.table.schema import CATEGORICAL
from delible.table.survey import Evidence

TASKS = ("classification", "regression")
_WHOLE = r"^(-?[0-9]+)\.0+$"


def as_classes(labels: pa.Array) -> pa.Array:
    """1.0 is the class 1. The rule looks at one cell, so that a class's name does not depend on who else is there."""
    return pc.replace_substring_regex(labels, _WHOLE, r"\1")


def target_kind(name: str, evidence: Evidence, rows: int, task: str | None, given: str | None) -> str:
    """A regression's target is a number, and a classification's a category or a code."""
    own = given or inference.kind_of(evidence)
    if not evidence.texts or not (evidence.filled or evidence.labels):
        raise InputError(f"The target {quoted(name)} holds no numbers or text, so there is nothing to learn.")
    if own == "set":
        raise InputError(f"The target {quoted(name)} cannot be a set. Fit a model for each value, as yes or no.")
    if own == "date":
        raise InputError(f"The target {quoted(name)} holds dates. Give a number, such as the days until each, instead.")
    classes = {re.sub(_WHOLE, r"\1", text) for text in evidence.labels}
    marks = evidence.marks if own == "number" else set()
    if task is None:
        task = "regression" if own == "number" and (given or len(classes - marks) > 2) else "classification"
    if inference.looks_like_id(name, evidence, evidence.filled) or identifies(name, own == "number", evidence.owners):
        notify(f"The target {quoted(name)} looks like an id, which a model can only learn by heart.")
    if task == "regression":
        if given in CATEGORICAL or 2 * evidence.fitting("number") < max(1, evidence.filled):
            raise InputError(f"A regression needs numbers, and the target {quoted(name)} is not read as numbers.")
        return "number"
    _check_classes(name, classes, evidence)
    if given not in CATEGORICAL and own != "code" and len(set(map(fold, classes))) == 1:
        if 0 < evidence.filled < rows:
            raise InputError(
                f"The target {quoted(name)} has one value and blanks, which are kept out of training, so there is "
                f"nothing to learn. If a blank means no, make blanks a class with {setting('kinds', {name: 'tick'})}."
            )
        notify(f"The target {quoted(name)} has only one class, which the model will always predict.")
    if marks:
        notify(
            f"In the target {quoted(name)}, {listed(sorted(marks))} is a class. If a blank, give "
            f"{setting('Reading.blank')}."
        )
    return "code" if own == "code" else "category"


def _check_classes(name: str, classes: set[str], evidence: Evidence) -> None:
    limits.check_classes(name, len(classes))
    if inference.hardly_repeats(classes, max(evidence.filled, len(classes))) and not evidence.fitting("number"):
        raise InputError(f"The target {quoted(name)} is free text: its values hardly repeat. Group them into classes.")
    inference.remark_on_spellings(name, classes)
