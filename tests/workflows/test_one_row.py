"""One plain row of CSV skips the reader of files, and must give what that reader gives."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.ml.features.encoder import NO_OPTIONS, Encoder
from service.ml.features.novelty import Novelty
from service.ml.features.schema import Feature, Schema
from service.reading.columns import Notation
from service.reading.options import FileOptions, Limits
from service.workflows.serving import scoring
from service.workflows.serving.one_row import plain_row

CONTEXT = SimpleNamespace(
    limits=Limits(2**20, 99, 99, ()), settings=SimpleNamespace(max_score_rows=9)
)
NUMBERS = ["7", "-0", "007", "1.5", "0.125", "1.250", "12.34567", "", "-999", "NA", "5%", "1e3"]
LEVELS = ["own", "OWN", "for free", "", "NA", "01", " own", '"own"', "a;b", "é", "Total"]
DATES = ["2024-01-31", "2024-01-31", "", "2024-13-01", "03/04/2024"]


def model_of(notation):
    schema = Schema(
        features=[
            Feature(name="amount", type="numeric", notation=notation, low=1, high=9, typical=5),
            Feature(name="home type", type="categorical", levels=["1", "for free", "own"]),
            Feature(name="on", type="date"),
        ],
        options=FileOptions(missing=["-999"]),
    )
    description = SimpleNamespace(inputs=schema)
    return SimpleNamespace(
        description=description, encoder=Encoder(schema), novelty=Novelty(schema)
    )


@pytest.mark.parametrize("notation", [{}, {"decimal": ",", "whole": True}, {"unit": "%"}])
@settings(max_examples=150)
@given(
    st.tuples(*map(st.sampled_from, (NUMBERS, LEVELS, DATES, LEVELS))),
    st.sampled_from(["id", "id", "id", "", "on", "AMOUNT", "a,b"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_plain_row_is_read_as_any_file_is(notation, cells, last_name, end):
    model = model_of(Notation(**notation))
    body = f"amount,home type,on,{last_name}{end}{','.join(cells)}{end}".encode()
    if (matrix := plain_row(model, body)) is not None:
        general = scoring.from_file(CONTEXT, model, io.BytesIO(body), NO_OPTIONS)
        assert np.array_equal(matrix, general.matrix, equal_nan=True)
        assert model.novelty.notices(matrix) == general.notices


def test_the_usual_row_is_plain():
    body = b"id,on,amount,home type\nA-1,1970-01-03,2.50,for free"
    assert plain_row(model_of(Notation()), body).tolist() == [[2.5, 1, 2]]
