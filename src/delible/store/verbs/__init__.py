"""One file for each thing that can be done with one store."""
