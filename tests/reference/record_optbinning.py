"""Writes optbinning.json. Run it in this folder, where optbinning is installed."""

import json
from pathlib import Path

import optbinning
import pandas as pd

frame, features = pd.read_csv("generated_loans.csv"), {}
for name in frame.columns.drop("outcome"):
    is_number = pd.api.types.is_numeric_dtype(frame[name])
    binning = optbinning.OptimalBinning(
        dtype="numerical" if is_number else "categorical",
        monotonic_trend="auto_asc_desc",
        max_n_bins=8,
    )
    binning.fit(frame[name].to_numpy(), (frame["outcome"] == "bad").to_numpy(int))
    table = binning.binning_table.build(add_totals=False).query("Count > 0")
    features[name] = {
        "goods": table["Non-event"].tolist(),
        "bads": table["Event"].tolist(),
        "woe": table["WoE"].tolist(),
        "iv": float(table["IV"].sum()),
        "levels": None if is_number else [list(levels) for levels in binning.splits],
    }
result = {"version": optbinning.__version__, "features": features}
Path("optbinning.json").write_text(json.dumps(result, indent=1) + "\n")
