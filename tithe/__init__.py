"""Hyperparameter search on a tenth of the data, proved on all of it."""
