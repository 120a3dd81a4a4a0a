"""Why each of scikit-learn's own tests fails with our classes in the place of its."""

import re

from delible import InputError

_REFUSED, _MISSING = "An argument is refused, with its reason", "A member that ours lack, or that cannot be assigned to"
_WORDING, _NO_COMPLAINT = "An error in other words", "No warning or error where ours need none"
_TARGETS, _FLOAT32 = "Several targets at once, or sparse ones", "Results are always float64"
#: By a pattern in the error.
_BY_ERROR = {
    _WORDING: "Regex pattern did not match",
    _NO_COMPLAINT: "DID NOT (WARN|RAISE)",
    _MISSING: "has no (attribute|setter|len)",
    _TARGETS: "y should be a 1d array|Sparse data was passed for y",
}
#: By a pattern in the test's name, for those that compare numbers. Each was looked at.
_BY_TEST = {
    "An empty cluster keeps its centre": "relocated",
    _FLOAT32: "float_precision|dtype_match",
    _REFUSED: "CV_GridSearchCV_elastic_net|scores_attribute_layout_elasticnet",
    _MISSING: "write_parameters|backend_respected",
    "The test hands our parameters to a private function": "cv_multinomial_score",
    "Many classes go one against the rest": "multinomial|solvers_multiclass|CV_on_folds|regression_class_weights",
    "The broken line is not the curve to five digits": "glmnet|logistic_cv$|cv_refit",
    "The fit always reaches the optimum, and counts no iterations": "warm_start|zero_max_iter|n_iter",
    "With no penalty and many best answers, not the shortest": "unpenalized|regularization_limits",
    "A tree has a share of the people, and not a bootstrap": "max_samples_boundary|regression_criterion|regressor_oob",
}


def cause_of(test: str, error: BaseException) -> str:
    if isinstance(error, InputError):
        return _REFUSED
    by_error = (cause for cause, pattern in _BY_ERROR.items() if re.search(pattern, str(error)))
    by_test = (cause for cause, pattern in _BY_TEST.items() if re.search(pattern, test))
    return next(by_error, None) or next(by_test, "unknown")
