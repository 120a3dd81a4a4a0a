"""Finding a method and its options by rehearsal."""
