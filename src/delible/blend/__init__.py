"""Exact blends of an additive model and a forest. This folder stands above both families."""
