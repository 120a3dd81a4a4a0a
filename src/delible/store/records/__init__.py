"""A store's records as a table: reading them in, splitting, searching and editing them."""
