"""The work behind the commands: recipes, data and weights that are named by files."""
