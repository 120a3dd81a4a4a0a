"""Recommenders that forget exactly: each item's nearest neighbours, and a ridge regression solved at the query."""
