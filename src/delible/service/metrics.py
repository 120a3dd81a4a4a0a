"""Counters, in Prometheus's text format. No label comes from a caller, so none can hold an id."""

import threading
from collections import Counter

_HELP = {
    "responses": "HTTP responses.",
    "erasure_requests": "Erasure requests, by how they ended.",
    "people_erased": "People who were erased.",
    "erasure_batches": "Times that the writer took the waiting erasure requests together.",
    "writer_seconds": "Time that the writer spent working.",
    "predictions": "Rows that were scored.",
}


class Metrics:
    def __init__(self) -> None:
        self._counts, self._lock = Counter[tuple[str, tuple[tuple[str, object], ...]]](), threading.Lock()

    def count(self, name: str, amount: float = 1, **labels: object) -> None:
        with self._lock:
            self._counts[name, tuple(labels.items())] += amount  # type: ignore[assignment]

    def text(self, unfinished: int) -> str:
        with self._lock:
            counts = list(self._counts.items())
        lines = ["# HELP delible_queue Work that the writer has taken and not finished.", "# TYPE delible_queue gauge"]
        lines.append(f"delible_queue {unfinished}")
        for name, meaning in _HELP.items():
            lines += [f"# HELP delible_{name}_total {meaning}", f"# TYPE delible_{name}_total counter"]
            for labels, amount in ((labels, amount) for (own, labels), amount in counts if own == name):
                listed = ",".join(f'{label}="{value}"' for label, value in labels)
                lines.append(f"delible_{name}_total{f'{{{listed}}}' if labels else ''} {amount}")
        return "\n".join(lines) + "\n"
