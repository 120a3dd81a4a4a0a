"""A membership audit that tests itself. It takes logits or probabilities, so it serves any framework."""

from delible.audit.inputs import References
from delible.audit.result import AuditResult
from delible.audit.verdict import audit

__all__ = ["AuditResult", "References", "audit"]
