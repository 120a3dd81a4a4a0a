"""What a folder asks of a model, and one file for each kind that answers."""
