import io
from collections import Counter

import pytest

from service.ml.features.encoder import NO_OPTIONS
from service.reading.formats import delimited
from service.reading.reader import open_table
from service.workflows.serving import batch_scoring
from tests.support.data import LIMITS, as_csv, loans
from tests.support.training import trained


def result_of(model, content):
    with open_table(io.BytesIO(content), NO_OPTIONS, LIMITS) as reader:
        scorer = batch_scoring.Scorer(model, None, NO_OPTIONS, reader.names, 2)
        lines = batch_scoring.result_lines(
            reader, scorer, [0], Counter(), lambda stage, share: None
        )
        return b"".join(lines).splitlines()


@pytest.mark.parametrize("cells_at_once", [1, 2_000, 10**6])
def test_a_result_does_not_depend_on_where_the_chunks_fall(monkeypatch, cells_at_once):
    model, lines = trained(loans(), algorithm="tree").model, as_csv(loans(900, 1)).splitlines()
    ragged = [5, 333, 870]
    for number in ragged:
        lines[number] += b",one,too many"
    whole = result_of(model, b"\n".join(lines))
    assert [number for number, line in enumerate(whole) if b"fields" in line] == ragged
    monkeypatch.setattr(delimited, "BLOCK", 4000)
    monkeypatch.setattr(batch_scoring, "CELLS_AT_ONCE", cells_at_once)
    assert result_of(model, b"\n".join(lines)) == whole
