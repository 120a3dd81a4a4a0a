"""One request over many members, and the public `Store`."""
