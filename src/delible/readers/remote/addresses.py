"""Telling an address from a path, and naming it without its password."""

import os
import re
from typing import Any

from delible.errors import InputError

DATABASES = ("postgresql", "postgres", "sqlite")
SCHEMES = (*DATABASES, "s3")
_SCHEME = re.compile(r"([a-zA-Z][\w+.-]+)(?::[a-z]+)?:/")  # `Path` leaves one slash of the two


def scheme_of(given: Any) -> str | None:
    """Also of addresses that cannot be read, since an error about a missing file would print their password."""
    found = isinstance(given, str | os.PathLike) and _SCHEME.match(str(given))
    return found[1] if found and not os.path.exists(given) else None


def checked_scheme(given: Any) -> str:
    if (scheme := scheme_of(given) or "") not in SCHEMES:
        raise InputError(f"An address must start with postgresql://, sqlite:/// or s3://, not with {scheme}:.")
    if not str(given).startswith(f"{scheme}://"):
        raise InputError(f"An address starts with {scheme}://. Give it as a text, since a Path drops one slash.")
    return scheme


def shown(given: Any) -> str:
    """A path as it is, and of an address only what cannot be a secret."""
    return f"The {scheme} source" if (scheme := scheme_of(given)) else str(given)
