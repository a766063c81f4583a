from unittest.mock import patch

import numpy as np

from service.ml.features import level_rates
from service.ml.training.train import train
from tests.support.data import as_csv, loans, read
from tests.support.training import plan_for, trained


def test_a_default_forest_reports_small_steps_forward_and_scores_alike_in_blocks():
    table, reports = read(as_csv(loans(2000))), []
    whole = trained(table)
    with patch.object(level_rates, "CELLS_AT_ONCE", 1000):
        in_blocks = train(
            table, None, plan_for(table), 1, lambda *at: reports.append(at), table.parts.clear
        )
    assert in_blocks.metrics == whole.metrics
    stages, shares = zip(*reports, strict=True)
    assert list(dict.fromkeys(stages)) == ["reading", "training", "measuring", "importance"]
    assert 0 <= np.diff(shares).min() <= np.diff(shares).max() < 0.06
