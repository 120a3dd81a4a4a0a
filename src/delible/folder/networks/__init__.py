"""Training and unlearning under a folder's register. Only these modules reach torch and recipes."""
