import asyncio
from types import SimpleNamespace

import numpy as np

from service.server.scoring_together import probabilities


def test_one_pass_serves_a_turns_requests_though_one_is_cancelled_or_another_model_fails():
    passes = []
    model = SimpleNamespace(predict_proba=lambda matrix: passes.append(len(matrix)) or 10 * matrix)
    broken = SimpleNamespace(predict_proba=lambda matrix: 1 / 0)

    async def one_turn():
        first, gone, last = (probabilities(model, np.full((n, 1), n)) for n in (1, 2, 3))
        failing = probabilities(broken, np.ones((1, 1)))
        gone.cancel()
        return await asyncio.gather(first, last, failing, return_exceptions=True)

    first, last, failure = asyncio.run(one_turn())
    assert (passes, first.tolist(), last.tolist()) == ([6], [[10]], [[30]] * 3)
    assert isinstance(failure, ZeroDivisionError)
