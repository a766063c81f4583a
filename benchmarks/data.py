"""The data that the benchmarks run on."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from tests.support.data import PUBLIC_DATA


def generated(n_rows, n_features=40, **options):
    informative = min(n_features // 2, 20)
    matrix, labels = make_classification(
        n_rows, n_features, n_informative=informative, flip_y=0.1, random_state=0, **options
    )
    return matrix.round(4), labels


def taiwan():
    """The Taiwan card data, shuffled; or None where the public data sets are absent."""
    if not PUBLIC_DATA.is_dir():
        return None
    rows = pd.read_csv(PUBLIC_DATA / "UCI_Credit_Card.csv").sample(frac=1, random_state=0)
    return rows.iloc[:, 1:-1].to_numpy(float), rows.iloc[:, -1].to_numpy()


def split(matrix, labels, n_training):
    matrix = np.ascontiguousarray(matrix)
    return (matrix[:n_training], labels[:n_training]), (matrix[n_training:], labels[n_training:])


def as_frame(matrix, labels):
    return pd.DataFrame(matrix).add_prefix("x").assign(y=labels)
