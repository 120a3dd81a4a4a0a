"""`delible serve`: a folder's verbs over HTTP, for programs and for the privacy officer."""
