"""Trains as a worker would, without a server."""

from service.ml.training.plan import make_plan
from service.ml.training.recipe import Recipe
from service.ml.training.train import train
from tests.support.data import LIMITS, as_csv, read


def plan_for(table, target="outcome", **request):
    return make_plan(table, Recipe(target=target, **request), LIMITS)


def trained(data, target="outcome", **request):
    table = data if hasattr(data, "parts") else read(as_csv(data))
    return train(table, None, plan_for(table, target, **request), 2, lambda stage, share: None)


def codes(result):
    return [warning["code"] for warning in result.notices]
