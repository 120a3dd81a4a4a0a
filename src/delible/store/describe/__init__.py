"""A model in the user's own units: segments, profiles, drivers and quality."""
