"""Ridge and logistic regression that forget exactly. Only `estimators` needs scikit-learn."""
