"""Rows to score, read by a model's schema."""

import numpy as np
import polars as pl
import pytest

from service.errors import Invalid
from service.ml.features.encoder import Encoder
from service.ml.features.matrices import schema_of, source_matrix
from service.ml.features.schema import Schema, fit_to_rows
from service.reading.options import FileOptions
from service.reading.values import batching
from tests.support.data import read

TRAINING = """day;rate;amount;ratio;town
2024-01-01;20%;$1.200,50;0,5;Bonn
2024-01-02;30%;;1,25;Ulm
2024-01-03;40%;$300;NA;Bonn
"""


def schema_and_matrix(*names):
    table = read(TRAINING)
    schema = schema_of(table, [table.info.by_name[name] for name in names], [])
    matrix = source_matrix(table, schema)
    return fit_to_rows(schema, matrix, np.ones(len(matrix), bool)), matrix


@pytest.mark.parametrize("cells_together", [1, 5, 1000])
def test_columns_read_together_keep_their_own_units_and_values(monkeypatch, cells_together):
    monkeypatch.setattr(batching, "CELLS_TOGETHER", cells_together)
    schema, matrix = schema_and_matrix("day", "rate", "amount", "ratio", "town")
    assert [feature.notation.unit for feature in schema.features] == [None, "%", "$", None, None]
    expected = [
        [19723, 20, 1200.5, 0.5, 0],
        [19724, 30, np.nan, 1.25, 1],
        [19725, 40, 300, np.nan, 0],
    ]
    np.testing.assert_array_equal(matrix, expected)


def test_a_rows_faults_are_in_the_order_of_the_features():
    encoder = Encoder(schema_and_matrix("day", "rate")[0])
    faults = encoder.from_json([{"day": "soon", "rate": "high"}]).faults()
    assert [fault["column"] for fault in faults] == ["day", "rate"]


@pytest.mark.parametrize("marker", ["999", "-999%"])
def test_a_missing_marker_does_not_let_a_share_pass_for_a_percentage(marker):
    encoder = Encoder(schema_and_matrix("rate")[0], FileOptions(missing=[marker]))
    with pytest.raises(Invalid, match="In row 1, 'rate' is not a number in the unit"):
        encoder.from_cells([pl.Series(["0.77", marker])], 2).checked()


def encoder_of(cells):
    table = read("x;y\n" + "".join(f"{cell};a\n" for cell in cells))
    schema = schema_of(table, table.info.columns[:1], [])
    return Encoder(fit_to_rows(schema, source_matrix(table, schema), np.ones(len(cells), bool)))


@pytest.mark.parametrize(
    "percentages",
    [[5, 42, 79], [5, 42, 130], [0, 0, 0, 0, 42, 130], [120, 150, 300], [0.2, 0.5, 0.9]],
)
def test_a_sheets_percent_cells_and_its_csv_are_never_mixed_up(percentages):
    as_shown, as_stored = [f"{p}%" for p in percentages], [f"{p / 100:.4f}" for p in percentages]
    for trained, sent in ((as_shown, as_stored), (as_stored, as_shown)):
        encoder = encoder_of(trained)
        assert not encoder.from_cells([pl.Series(trained)], len(trained)).misread
        for cells in (sent, sent[-1:]):
            with pytest.raises(Invalid, match="percent cell"):
                encoder.from_cells([pl.Series(cells)], len(cells)).checked()


def test_a_percent_sign_is_set_aside_where_training_had_percentages_without_one():
    encoded = encoder_of(["0", "7.5", "12", "24"]).from_cells([pl.Series(["9.5%", "30%"])], 2)
    assert encoded.checked().tolist() == [[9.5], [30]]


def test_a_stored_model_reads_crowns_and_percentages_as_it_did():
    stored = Schema(features=[{"name": "x", "type": "numeric", "high": 1.3, "typical": 0.4}])
    matrix = Encoder(stored).from_cells([pl.Series(["kr.500", "42%"])], 2).checked()
    assert matrix.tolist() == [[0.5], [42]]
    assert encoder_of(["300", "700"]).from_json([{"x": "kr.500"}]).checked().tolist() == [[500]]


@pytest.mark.parametrize("cells", [["2", "4", "60"], ["3"], ["4.5"]])
def test_small_percentages_without_their_sign_are_not_taken_for_shares(cells):
    encoded = encoder_of([f"{n}%" for n in range(101)]).from_cells([pl.Series(cells)], len(cells))
    assert encoded.checked()[:, 0].tolist() == list(map(float, cells))
