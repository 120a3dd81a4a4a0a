"""Self-contained HTML pages."""

import os
from typing import Any

from delible.disk import output

__all__ = ["write_html"]


def write_html(result: Any, path: str | os.PathLike[str], *, name_people: bool = False) -> None:
    """Write the result of `delible.audit.audit` as one offline page. It holds no id unless `name_people` is true."""
    from delible.report.audit import audit_page  # matplotlib is slow to import

    with output(path) as stream:
        stream.write(audit_page(result.to_dict(), name_people).encode())
