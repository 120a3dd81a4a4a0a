"""Exact forgetting for any scikit-learn estimator, by fitting it again on the person's shard."""

from delible.sharded.estimator import Sharded

__all__ = ["Sharded"]
