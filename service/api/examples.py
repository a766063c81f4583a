"""The examples in Swagger UI. Each runs unedited against `woodlot serve --demo`."""

from typing import Any

from service.ml.algorithms import ALGORITHMS
from service.ml.data.sample import EXAMPLE_ROW, TARGET, generate_loans

_DEMO = {"dataset": "demo", "target": TARGET}

TRAINING: dict[str, Any] = {
    "defaults": {"summary": "Only a dataset and a target", "value": _DEMO},
    **{
        algorithm.name: {
            "summary": algorithm.summary,
            "value": _DEMO | {"algorithm": algorithm.name, "params": algorithm.example_params},
        }
        for algorithm in ALGORITHMS.values()
    },
}
EVALUATION: dict[str, Any] = {
    "overlap": {
        "summary": "On the training file, which draws a warning",
        "value": {"model": "demo", "dataset": "demo"},
    }
}
ROWS = {"rows": [EXAMPLE_ROW]}
TRAINING_FILE = generate_loans(30).write_csv()
SCORING_FILE = generate_loans(3, seed=1).drop(TARGET).write_csv()
