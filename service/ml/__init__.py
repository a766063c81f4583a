"""Learning and scoring, with no web, database or settings. Each part imports only those below it.

- `training`: from a request and a table to a measured model. Start at `train.py`.
- `exports`: a model as an ONNX or joblib file.
- `algorithms`: one file for each, over a few shared steps.
- `evaluation`: metrics, importance, curves, drift and warnings.
- `model.py`: a fitted model, and its stored form.
- `predictors`: fitted trees and networks as plain arrays, and their kernels.
- `features`: a model's inputs, from cells to a matrix to bins.
"""
