"""Recipes, the one training loop, and what it needs to resume."""
