"""A recorded decision with reasons, over HTTP: from a blend, beside one from the default forest."""

from functools import partial

import numpy as np

from benchmarks import credit_sets, services
from benchmarks.accuracy import SETS
from benchmarks.jobs import POLICY
from benchmarks.report import duration, show, timed
from tests.support.data import as_csv, as_json_rows

ALGORITHMS = ("blend", "random_forest")


def decide(api, deployment, row):
    assert api.decide(deployment, row).raise_for_status().json()["reasons"] is not None


def run():
    with services.woodlot() as server:
        api = server.api
        for name, source in SETS.items():
            if name == "Flights" or (frame := credit_sets.frame_of(source)) is None:
                continue
            training, held_out = next(credit_sets.splits_of(frame, 1))
            dataset = api.upload(as_csv(training))["id"]
            for algorithm in ALGORITHMS:
                model = api.train(dataset, "y", algorithm=algorithm, validation={"method": "none"})
                deployed = api.deploy(f"{name} {algorithm}", model["id"], policy=POLICY, force=True)
                deployed.raise_for_status()
            times = [
                [timed(partial(decide, api, f"{name} {own}", row), 1)[0] for own in ALGORITHMS]
                for row in as_json_rows(held_out[:200].drop(columns="y"))
            ]
            blend, forest = np.median(times, axis=0)
            ours = f"blend {duration(blend)}"
            show(name, ours, f"the forest {duration(forest)}", blend / forest, at_most=1)
            show(name, f"forest {duration(forest)}", "20 ms", forest / 0.02, at_most=1)
