"""Scores, in one pass over their model, the small requests that arrived at the same moment.

Nobody waits for company: they are the requests that one turn of the event loop has already read.
Scored one by one, each would push the interpreter out of the processor's cache with the trees, and
then the trees with the interpreter.
"""

import asyncio

import numpy as np

from service.ml.model import Model
from service.runtime.arrays import Array

_waiting: dict[int, list[tuple[Array, asyncio.Future[Array]]]] = {}  # By the model's identity.


def probabilities(model: Model, matrix: Array) -> asyncio.Future[Array]:
    """What `model.predict_proba(matrix)` gives, once this turn of the event loop has ended."""
    loop = asyncio.get_running_loop()
    if id(model) not in _waiting:
        loop.call_soon(_score_waiting, model)
    _waiting.setdefault(id(model), []).append((matrix, answer := loop.create_future()))
    return answer


def _score_waiting(model: Model) -> None:
    requests = _waiting.pop(id(model))
    try:
        matrices = [matrix for matrix, _ in requests]
        rest = model.predict_proba(np.concatenate(matrices) if len(matrices) > 1 else matrices[0])
        for matrix, answer in requests:
            if not answer.done():  # It is, if its request has been cancelled.
                answer.set_result(rest[: len(matrix)])
            rest = rest[len(matrix) :]
    except Exception as error:
        for _, answer in requests:
            if not answer.done():
                answer.set_exception(error)
