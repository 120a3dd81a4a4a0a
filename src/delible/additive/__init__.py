"""Exact additive models: a curve for each column, and their sum."""
