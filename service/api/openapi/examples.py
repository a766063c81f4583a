"""The examples in Swagger UI. Each runs unedited against `woodlot serve --demo`."""

from typing import Any

from service.ml.algorithms import ALGORITHMS
from service.workflows.demo_data import EXAMPLE_ROW, GRADES, POLICY, RULES, TARGET, generate_loans

_DEMO = {"dataset": "demo", "target": TARGET}

TRAINING: dict[str, Any] = {
    "defaults": {
        "summary": "A dataset, a target, and a name to score it by",
        "value": _DEMO | {"name": "my-model"},
    },
    **{
        algorithm.name: {
            "summary": f"{algorithm.name}: {algorithm.summary}",
            "value": _DEMO
            | {
                "name": f"my-{algorithm.name}",
                "algorithm": algorithm.name,
                "params": algorithm.example_params,
            },
        }
        for algorithm in ALGORITHMS.values()
    },
}
EVALUATION: dict[str, Any] = {
    "held out": {
        "summary": "On the training file, of which only the held-out rows count",
        "value": {"model": "demo", "dataset": "demo"},
    }
}
SEARCH: Any = {
    "everything": {
        "summary": "Every algorithm, for ten seconds",
        "value": _DEMO | {"time_budget": 10},
    },
    "grid": {
        "summary": "A grid of your own",
        "value": _DEMO | {"metric": "log_loss", "grid": {"tree": {"max_depth": [2, 4, 8]}}},
    },
}
INVOCATION = {"dataframe_records": [EXAMPLE_ROW]}
INFERENCE = {
    "inputs": [
        {
            "name": name,
            "datatype": "BYTES" if isinstance(value, str) else "FP64",
            "shape": [1],
            "data": [value],
        }
        for name, value in EXAMPLE_ROW.items()
    ]
}
TARGET_NAME: Any = {TARGET: {"value": TARGET}}
DEPLOYMENT_NAME: Any = {"demo-loans": {"value": "demo-loans"}}
PROMOTION: Any = {
    "policy": {
        "summary": "A model and a policy",
        "value": {"model": "demo", "policy": POLICY | {"rules": RULES, "grades": GRADES}},
    }
}
DEPLOYMENT_PATCH: Any = {
    "cut-off": {"summary": "One cut-off alone", "value": {"policy": {"decline_above": 0.45}}}
}
_RISKY = EXAMPLE_ROW | {"checking": "overdrawn", "debt_ratio": 0.6, "late_payments": 3}
APPLICATION: Any = {
    name: {"summary": summary, "value": {"reference": "app-1042", "applicant": applicant}}
    for name, summary, applicant in (
        ("risky", "A risky applicant, who is declined with reasons", _RISKY),
        ("mistyped", "A mistyped age, which is referred", EXAMPLE_ROW | {"age": 999}),
    )
}
OVERRIDE: Any = {"approve": {"value": {"decision": "approve", "note": "Payslips were checked."}}}
IMPACT: Any = {
    "cut-off": {
        "summary": "A stricter cut-off, by age",
        "value": {"policy": {"approve_below": 0.15}, "by": "age", "bands": [25, 62]},
    }
}
DECIDED: Any = {"all": {"summary": "Every decision", "value": {}}}
COMBINATION: Any = {"demo": {"value": {"datasets": ["demo", "demo-year"]}}}
OUTCOMES = {"outcomes": [{"reference": "app-1042", "label": "bad"}]}
OUTCOMES_FILE = "reference,label\napp-1042,bad\n"
ERASURE: Any = {"by age": {"value": {"before": "2020-01-01T00:00:00Z"}}}
ROWS = {"rows": [EXAMPLE_ROW]}
TRAINING_FILE = generate_loans(30).write_csv()
SCORING_FILE = generate_loans(3, seed=1).drop(TARGET).write_csv()
