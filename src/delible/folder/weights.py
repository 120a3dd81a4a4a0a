"""What can be told of a network's files without torch: that they are weights, how they were made, and their key."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors

from delible.evidence.key import VARIABLE, key_path
from delible.evidence.register import find_register

_NAMES = re.compile(r".*\.(safetensors|pt|pth|ckpt|onnx|gguf|keras|h5)|(pytorch|adapter)_model.*\.bin", re.IGNORECASE)
#: The first bytes of safetensors, and of what `torch.save` writes now and wrote before version 1.6.
_STARTS = re.compile(rb'.{4}\0{4}\{\s*"|PK\x03\x04.{26}[^\0]*/data\.pkl|\x80\x02\x8a\x0al\xfc\x9c', re.DOTALL)


def is_weights(path: Path, start: bytes | None) -> bool:
    return bool(_NAMES.fullmatch(path.name) or _STARTS.match(start or b""))


def record_in(path: Path) -> dict[str, Any]:
    """That of weights which delible saved, as a file or a Hugging Face folder. Of anything else, it is empty."""
    with suppress(OSError, LookupError, TypeError, ValueError, safetensors.SafetensorError):
        if path.is_dir():
            return dict(json.loads((path / "delible.json").read_bytes()))
        with safetensors.safe_open(path, "numpy") as file:
            return dict(json.loads(file.metadata()["delible"]))
    return {}


def key_place(weights: Path) -> Path:
    """Where the key for their receipts is. It is never within them, since weights are handed on."""
    if root := find_register(weights):
        return key_path(root / "log")
    own, other = weights.absolute().with_name("delible.key"), os.environ.get(VARIABLE)
    return Path(other) if other and not own.exists() else own
