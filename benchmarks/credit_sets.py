"""The data sets of the quality benchmark, and their splits."""

import random
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets

from tests.support.data import PUBLIC_DATA, read, rows_of


class Source(NamedTuple):
    file: str
    target: str
    splits: int
    ignored: tuple[str, ...] = ()


AFTERWARDS = (
    "loan_status",
    "total_pymnt",
    "recoveries",
    "collection_recovery_fee",
    "annual_return",
)
HEADLINE = {
    "German": Source("germandata.txt", "y", 10),
    "HMEQ": Source("hmeq.csv", "BAD", 3),
    "Taiwan": Source("UCI_Credit_Card.csv", "default_payment_next_month", 1, ("ID",)),
    "Telco": Source("Telco-Customer-Churn.csv", "Churn", 3, ("customerID",)),
    "Bank": Source("bank-additional-full.csv", "y", 1, ("duration",)),
}
OTHERS = {
    "Adult": Source("adult.data", "V15", 1),
    "Credit approval": Source("crx.data", "V16", 5),
    "Lending Club": Source("lending_club_loan_data.csv", "repaid", 1, AFTERWARDS),
    "Letter": Source("letterdata.csv", "letter", 1),
    "Flights": Source("flights.csv.gz", "late", 1),
    "Breast cancer": Source("breast_cancer", "target", 3),
    "Wine": Source("wine", "target", 3),
    "Iris": Source("iris", "target", 3),
    "Digits": Source("digits", "target", 1),
}
KNOWN_BEFORE_A_FLIGHT = (
    "month day sched_dep_time sched_arr_time carrier tailnum origin dest distance"
)


def frame_of(source):
    """Levels are categories, and the target is called y. None if the file is not at hand."""
    if "." not in source.file:
        frame = getattr(datasets, f"load_{source.file}")(as_frame=True).frame
    elif not PUBLIC_DATA.is_dir():
        return None
    elif source.target == "late":
        flights = pd.read_csv(PUBLIC_DATA / source.file).dropna(subset="arr_delay")
        frame = flights[KNOWN_BEFORE_A_FLIGHT.split()].assign(late=flights["arr_delay"] > 15)
    else:
        frame = pd.DataFrame(rows_of(read((PUBLIC_DATA / source.file).read_bytes())))
    labels = np.unique(frame[source.target], return_inverse=True)[1]
    features = frame.drop(columns=[source.target, *source.ignored]).reset_index(drop=True)
    levels = features.select_dtypes(exclude="number").columns
    return features.astype(dict.fromkeys(levels, "category")).assign(y=labels)


def splits_of(frame, count):
    """The first 70% of the rows train, once shuffled by each seed in turn."""
    for seed in range(count):
        rows = list(range(len(frame)))
        random.Random(seed).shuffle(rows)
        cut = int(0.7 * len(rows))
        yield frame.iloc[rows[:cut]], frame.iloc[rows[cut:]]
