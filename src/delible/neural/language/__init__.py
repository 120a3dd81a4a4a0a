"""Causal language models: their perplexity, and the evidence that a person's text is gone."""
