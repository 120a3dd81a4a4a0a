"""An audit's arrays from one `.npz` file."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from delible.audit.inputs import References
from delible.errors import InputError
from delible.messages import listed

_REQUIRED = ("candidate", "labels", "forgotten", "unseen")
_OPTIONAL = ("retained", "original", "retrained", "groups", "probabilities", "references", "trained_on")


def read_archive(path: Path) -> dict[str, Any]:
    """Arguments for `audit`. A misspelt name is refused, since it would silently drop a control."""
    if path.exists() and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an .npz file. Make one with numpy.savez.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (ValueError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"{path} is not a readable .npz of plain arrays: {error}") from None
    paired = ("references" in arrays) == ("trained_on" in arrays)
    if not paired or not set(_REQUIRED) <= arrays.keys() <= {*_REQUIRED, *_OPTIONAL}:
        raise InputError(
            f"{path} must hold {', '.join(_REQUIRED)}, and may hold {', '.join(_OPTIONAL)} (the last two together). "
            f"It holds {listed(arrays, 12)}."
        )
    if "probabilities" in arrays:
        if arrays["probabilities"].shape != () or arrays["probabilities"].dtype != bool:
            raise InputError(f"In {path}, probabilities must be True or False. The values themselves go in candidate.")
        arrays["probabilities"] = bool(arrays["probabilities"])
    if "references" in arrays:
        arrays["references"] = References(arrays["references"], arrays.pop("trained_on"))
    return arrays
