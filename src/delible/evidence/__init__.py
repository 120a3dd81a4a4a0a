"""What shows that an erasure happened: the log, its key and receipts."""
