"""The console's pages, with one module for each step of the work.

A user meets them in this order: `entrance`, `datasets`, `training`, `models`, `comparing`,
`scoring`, `batches`, `promoting`, `deployments`, `decisions` and `monitoring`.
"""

from service.console.pages import (
    batches,
    comparing,
    datasets,
    decisions,
    deployments,
    entrance,
    models,
    monitoring,
    promoting,
    scoring,
    training,
)

PAGES = (
    entrance,
    datasets,
    training,
    models,
    comparing,
    scoring,
    batches,
    promoting,
    deployments,
    decisions,
    monitoring,
)
