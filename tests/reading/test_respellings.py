import io

import pandas as pd
import pytest

from tests.support.data import as_csv, loans, public_file, read, rows_of
from tests.support.generated import untidy_customers
from tests.support.respellings import RESPELLINGS, respell

GENERATED = {"loans": lambda: loans(300), "untidy customers": untidy_customers}
PUBLIC = {"germandata.txt": "y", "hmeq.csv": "BAD", "Telco-Customer-Churn.csv": "Churn"}


@pytest.fixture(scope="module", params=[*GENERATED, *PUBLIC])
def clean(request, api):
    if request.param in GENERATED:
        frame, target = GENERATED[request.param](), "outcome"
    else:
        file, target = io.BytesIO(public_file(request.param)), PUBLIC[request.param]
        frame = pd.read_csv(file, sep=None, engine="python", na_values=[" "]).head(500)
    content = as_csv(frame)
    model = api.train(api.upload(content)["id"], target, params={"n_estimators": 20})["id"]
    return frame, rows_of(read(content)), model, api.score(model, content)


@pytest.mark.parametrize("name", RESPELLINGS)
def test_a_respelled_file_reads_and_scores_like_the_clean_one(api, clean, name):
    frame, rows, model, probabilities = clean
    content = respell(frame, name)
    assert rows_of(read(content)) == rows
    assert api.score(model, content) == probabilities


def test_a_cell_of_one_space_reads_and_scores_like_an_empty_one(api, clean):
    frame, rows, model, probabilities = clean
    content = as_csv(frame, na_rep=" ")
    assert rows_of(read(content)) == rows
    assert api.score(model, content) == probabilities
