"""Writes diabetes.csv, from scikit-learn's copy of the data of Efron, Hastie, Johnstone and Tibshirani."""

from pathlib import Path

from sklearn.datasets import load_diabetes

table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})
table["sex"] = table["sex"].map({1: "first", 2: "second"})  # the source does not say which is which
table.to_csv(Path(__file__).with_name("diabetes.csv"), index=False)
