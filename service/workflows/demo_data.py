"""Generates loan applications to try the service on. They describe no real people."""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

TARGET = "outcome"
EXAMPLE_ROW = {
    "age": 34,
    "income": 42000,
    "years_employed": 3.5,
    "housing": "rent",
    "checking": "low",
    "purpose": "car",
    "amount": 9000,
    "term_months": 36,
    "debt_ratio": 0.31,
    "late_payments": 1,
}
POLICY: Any = {
    "approve_below": 0.2,
    "decline_above": 0.4,
    "reasons": {
        "amount": {"code": "R01", "text": "The amount is high"},
        "income": {
            "code": "R02",
            "text": "Income is low",
            "missing": {"code": "R06", "text": "Income could not be verified"},
        },
        "debt_ratio": {"code": "R03", "text": "Existing debt is high"},
        "checking": {"code": "R04", "text": "The checking account is low or overdrawn"},
        "late_payments": {"code": "R05", "text": "There are recent late payments"},
    },
}
RULES: Any = [
    {"field": "age", "below": 18, "action": "decline", "code": "K1", "text": "Under age"},
    {
        "field": "late_payments",
        "above": 5,
        "action": "refer",
        "code": "K2",
        "text": "Many late payments",
    },
]
GRADES: Any = [
    {"name": name, "below": end}
    for name, end in zip("ABCDE", (0.05, 0.1, 0.2, 0.4, 1), strict=True)
]
# What each level adds to the log-odds of a bad outcome.
_HOUSING = {"rent": 0.3, "mortgage": -0.1, "own": -0.4}
_CHECKING = {"overdrawn": 1.1, "low": 0.4, "healthy": -0.6}
_PURPOSES = {"car": -0.1, "home": -0.3, "education": 0.1, "business": 0.6, "debt": 0.3}


def generate_loans(n_rows: int, seed: int = 0, inflation: float = 1) -> pl.DataFrame:
    """Generates labelled applications, whose outcomes follow a known, non-linear risk model.

    `inflation` multiplies the amounts that are asked for.
    """
    random = np.random.default_rng(seed)
    age = np.clip(19 + random.gamma(3, 7, n_rows), 19, 78).astype(int)
    income = np.round(random.lognormal(10.3 + 0.008 * age, 0.45), -2).astype(int)
    employed = np.round((age - 18) * random.beta(1.2, 3, n_rows), 1)
    amount = np.round(inflation * random.lognormal(8.9, 0.6, n_rows), -2).astype(int)
    term = random.choice([12, 24, 36, 48, 60], n_rows, p=[0.15, 0.25, 0.3, 0.15, 0.15])
    debt_ratio = np.round(random.beta(2.2, 5, n_rows), 2)
    late = random.poisson(0.2 + 1.2 * debt_ratio)
    housing, checking, purpose = (
        random.choice(list(effects), n_rows) for effects in (_HOUSING, _CHECKING, _PURPOSES)
    )
    is_unverified = random.random(n_rows) < 0.06
    log_odds = (
        -3.4
        + 0.9 * np.log(amount / income / 0.17)
        + 0.02 * term
        + 0.55 * late
        + 1.5 * (debt_ratio > 0.45)
        + 0.9 * (age < 26) * (housing == "rent")
        + 1.0 * (employed < 1.5)
        + 0.8 * is_unverified
        + [
            _HOUSING[h] + _CHECKING[c] + _PURPOSES[p]
            for h, c, p in zip(housing, checking, purpose, strict=True)
        ]
    )
    is_bad = random.random(n_rows) < 1 / (1 + np.exp(-log_odds))
    return pl.DataFrame(
        {
            "application_id": [f"generated-{number:05}" for number in range(1, n_rows + 1)],
            "age": age,
            "income": pl.Series(income).scatter(np.flatnonzero(is_unverified), None),
            "years_employed": employed,
            "housing": housing,
            "checking": checking,
            "purpose": purpose,
            "amount": amount,
            "term_months": term,
            "debt_ratio": debt_ratio,
            "late_payments": late,
            TARGET: np.where(is_bad, "bad", "good"),
        }
    )


def generate_year(year: int, rows_a_month: int, seed: int = 100) -> pl.DataFrame:
    """Generates a year's dated applications. In its second half, the amounts asked for rise."""
    random, months = np.random.default_rng(seed), []
    for month in range(1, 13):
        days = np.sort(random.integers(1, 29, rows_a_month))
        months.append(
            generate_loans(rows_a_month, seed + month, 1 + 0.11 * max(month - 6, 0)).with_columns(
                application_id=pl.format(f"{year}-{month:02}-{{}}", "application_id"),
                applied_at=pl.Series([date(year, month, day) for day in days.tolist()]),
                gender=random.choice(["female", "male"], rows_a_month),
            )
        )
    return pl.concat(months).with_columns(pl.col("application_id").str.replace("generated-", "g"))
