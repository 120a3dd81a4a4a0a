"""From cells to features: the schema and its inference, summaries, and preprocessing that forgets."""
