"""All that knows the format of a store's folder."""
