"""The public `Store`, which joins the store's verbs to the report that is drawn from them."""

from delible import disk
from delible.store import segments
from delible.store.receipts import NOT_COVERED, STATEMENT
from delible.store.store import BaseStore, PathLike, history


class Store(BaseStore):
    """A segmentation of a table, kept in a folder with its records, from which people can be erased.

    **Exact**: after any `forget` and `add`, every file outside the log is what a fresh fit on the remaining
    records gives, the scales, fill values and categories included. Make one with `create` or `open`. The verbs
    are the command line's, and return what it prints with `--json`. Notices go to the logger "delible".
    """

    def report(self, output: PathLike) -> None:
        """Write one offline HTML page with the segments and the erasure history."""
        from delible.report.segments import segments_page  # matplotlib is slow to import

        self._outputs([output])
        with disk.output(output) as stream, self._opened() as (session, snapshot):
            shown = segments.describe(snapshot, session.resources.executor)
            stream.write(segments_page(shown, history(session), STATEMENT, NOT_COVERED).encode())
