"""Weights on disk, and whom they have forgotten."""
