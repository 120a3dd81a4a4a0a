"""What every exact estimator shares. Only `estimator.py` and `inputs.py` import scikit-learn."""
