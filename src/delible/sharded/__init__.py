"""Exact forgetting for any scikit-learn estimator, by fitting it again on the person's shard."""

from delible.sharded.estimator import Sharded, make_pipeline

__all__ = ["Sharded", "make_pipeline"]
