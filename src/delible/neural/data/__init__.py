"""Datasets as batches of inputs and labels, with the ids of their records."""
