import io
from collections import Counter
from random import Random

import pytest

from service.ml.features.encoder import NO_OPTIONS
from service.reading.formats import delimited
from service.reading.reader import open_table
from service.workflows.serving import batch_scoring
from tests.support.data import LIMITS, as_csv, loans
from tests.support.training import trained


def result_of(model, content, surveys=True):
    with open_table(io.BytesIO(content), NO_OPTIONS, LIMITS) as reader:
        scorer = batch_scoring.Scorer(model, None, NO_OPTIONS, reader.names, 2, None, surveys)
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


def test_one_pass_gives_what_a_survey_gives_or_asks_for_one(monkeypatch):
    frame = loans(300)
    frame["day"] = [f"2024-01-{1 + n % 28:02}" for n in range(300)]
    model = trained(frame, algorithm="logistic", include=["day"]).model
    monkeypatch.setattr(delimited, "BLOCK", 2000)
    monkeypatch.setattr(batch_scoring, "CELLS_AT_ONCE", 1)
    random, ways = Random(0), Counter()
    odd = {
        "debt_ratio": ["0,5", "1.250", "1,250"],
        "amount": ["1.250", "7.5", "x"],
        "day": ["02/01/2024", "25/01/2024", "01/25/2024"],
    }
    for _ in range(40):
        cells = frame.astype(str)
        for column in random.sample(sorted(odd), random.randrange(3)):
            start = random.randrange(300)
            cells.loc[start : start + random.choice([0, 40, 300]), column] = random.choice(
                odd[column]
            )
        try:
            single = result_of(model, content := as_csv(cells, sep=";"), surveys=False)
        except batch_scoring.NeedsSurvey:
            ways["survey"] += 1
        else:
            ways["one pass"] += 1
            assert single == result_of(model, content)
    assert min(ways["survey"], ways["one pass"]) >= 10
