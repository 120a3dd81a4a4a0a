"""From networks and datasets to the audit's arrays."""
