"""A model's inputs: their schema, and how rows become a float matrix and then bins.

Read the files in this order:

- `schema` is what a model remembers of each feature.
- `encoder` turns JSON rows or text cells into a matrix. It uses `levels` for categorical features,
  which are also called factors, and `parsing` for numbers and dates.
- `matrices` does the same for a stored dataset, and `labelled` adds its labels and weights.
- `novelty`, helped by `ranges`, finds values unlike those seen in training.
- `binning` reduces the matrix to the bytes on which trees split.

`column_kinds` and `labels` guess what columns and class labels mean, mostly from their names.
"""
