"""Scores a deployment's challenger in the shadow of its decisions."""

import logging
from collections.abc import Callable
from typing import Any

from service.errors import Refusal
from service.workflows import applicants
from service.workflows.serving.model_cache import CachedModel

log = logging.getLogger(__name__)


def challenger_probabilities(
    load: Callable[[], CachedModel], bad_class: str | None, rows: list[dict[str, Any]]
) -> list[float | None]:
    """Each row's probability of the bad class, or None. A challenger never fails a decision."""
    try:
        model = load().model
        # It may need a field that the champion does not.
        matrix, is_read, _ = applicants.encode(model, rows)
        probabilities = model.predict_proba(matrix)[:, model.label_of(bad_class)].tolist()
        return [p if read else None for p, read in zip(probabilities, is_read, strict=True)]
    except Refusal:
        pass
    except Exception:
        log.exception("challenger_failed")
    return [None] * len(rows)
