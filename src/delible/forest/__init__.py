"""Random forests that are kept equal to a fresh fit as rows come and go."""
