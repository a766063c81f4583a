"""Generated files with the shapes that lenders' files have."""

import numpy as np
import polars as pl

from benchmarks import data
from service.workflows.demo_data import generate_loans

WORDS = (  # noqa: SIM905
    "senior assistant regional night general store account project field chief manager driver "
    "nurse teacher analyst engineer clerk officer technician director supervisor owner sales"
).split()


def with_gaps(values, share, random):
    values = pl.Series(values)
    return values.scatter(np.flatnonzero(random.random(len(values)) < share), None)


def short_numbers(n_rows=2_100_000):
    """A column of unique decimals, two of many repeated numbers, and small whole numbers."""
    random = np.random.default_rng(0)
    counts = {f"count_{n}": random.poisson(0.3 + n, n_rows) for n in range(6)}
    use = random.random(n_rows).round(9)
    return pl.DataFrame(
        {
            "y": (random.random(n_rows) < 0.02 + 0.1 * use + 0.05 * counts["count_0"]).astype(int),
            "use": use,
            "age": random.integers(21, 90, n_rows),
            "ratio": random.exponential(0.4, n_rows).round(5),
            "income": with_gaps(random.lognormal(8.6, 0.7, n_rows).astype(int), 0.2, random),
            **counts,
        }
    )


def loans(n_rows=1_500_000):
    return generate_loans(n_rows).rename({"outcome": "y"})


def decimals(n_rows=340_000, n_columns=40):
    matrix, labels = data.generated(n_rows, n_columns)
    return pl.DataFrame(matrix).with_columns(y=labels)


def unrounded(n_rows=135_000):
    """With all 17 digits, as pandas saves the result of a division."""
    return decimals(n_rows).with_columns(pl.exclude("y") / 7)


def lending_book(n_rows=2_260_000, seed=0):
    """150 columns as Lending Club's export has them: amounts, counts, codes, months and prose.

    A third of the columns are nearly empty, and some cells hold commas.
    """
    random = np.random.default_rng(seed)

    def pick(choices, skew=1.0):
        at = (len(choices) * random.random(n_rows) ** skew).astype(np.int64)
        return pl.Series(choices).gather(at)

    def phrases(count, length):  # The same for every seed, so that pieces make one file.
        words = np.random.default_rng(length).choice(WORDS, (count, length)).tolist()
        return [" ".join(phrase).title() for phrase in words]

    risk = random.normal(size=n_rows)
    months = pl.date_range(pl.date(1975, 1, 1), pl.date(2018, 12, 1), "1mo", eager=True)
    months = months.dt.strftime("%b-%Y")
    ids = pl.Series(seed * 10**7 + 10**6 + np.arange(n_rows))
    columns = {
        "id": ids,
        "url": "https://lender.example/browse/loanDetail.action?loan_id=" + ids.cast(pl.String),
        "term": pick([" 36 months", " 60 months"], 2),
        "int_rate": (13 + 3 * risk + random.normal(0, 3, n_rows)).clip(5, 31).round(2),
        "emp_title": with_gaps(pick(phrases(40_000, 4), 4), 0.07, random),
        "title": pick([f"{p}, and more" for p in phrases(200, 2)] + phrases(2_000, 3), 0.3),
        "desc": with_gaps(
            pick([f"I need it, as a {p}." for p in phrases(50_000, 25)]), 0.95, random
        ),
        "zip_code": pick([f"{n:03}xx" for n in range(10, 960)]),
        "y": np.where(risk + random.logistic(size=n_rows) > 2.2, "Charged Off", "Fully Paid"),
    }
    for n in range(141):
        leaning = 0.4 * risk * (n % 7 == 0) + random.normal(size=n_rows)
        if n < 9:
            values = pick(months[-140 * (1 + n % 3) :])
        elif n < 24:
            values = pick([word.upper() for word in WORDS[: 2 + n % 9]], 2)
        elif n % 3 == 0:
            values = np.exp(9 + leaning).round(2 * (n % 2))
        elif n % 3 == 1:
            values = np.exp(1 + leaning).round()
        else:
            values = (50 + 20 * leaning).clip(0).round(1)
        columns[f"field_{n}"] = with_gaps(values, 0.97 if n % 10 in (3, 6, 9) else 0.04, random)
    return pl.DataFrame(columns)


def as_csv(frame, **options):
    return frame.write_csv(**options).encode()
