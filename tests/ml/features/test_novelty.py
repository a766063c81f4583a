import numpy as np

from service.ml.features.novelty import Novelty
from service.ml.features.schema import Feature, Schema


def test_a_datasets_summary_names_each_value_as_a_single_row_would():
    codes = {"special_values": [-8, -7], "unseen_special_values": [-8]}
    months = Feature(name="months", type="numeric", low=0, high=100, **codes)
    novelty = Novelty(Schema(features=[months, Feature(name="job", type="categorical")]))
    matrix = np.array([[-8, 0], [-8, -1], [-7, 0], [999, 0], [50, np.nan]])
    assert [(n["code"], n["message"]) for n in novelty.summary(matrix)] == [
        ("unseen_level", "2 rows have an unseen special value in 'months'."),
        ("out_of_range", "1 rows have a value far out of range in 'months'."),
        ("unseen_level", "1 rows have an unseen level in 'job'."),
    ]
    assert {(n["code"], n["column"]) for n in novelty.notices(matrix)} == {
        (n["code"], n["column"]) for n in novelty.summary(matrix)
    }
