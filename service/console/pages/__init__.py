"""The console's pages, with one module for each step of the work.

A user meets them in this order: `entrance`, `datasets`, `training`, `models`, `comparing`,
`scoring`, `batches`, `promoting`, `deployments`, `decisions` and `monitoring`. `uploads` has no
page, but serves the progress bar of those that take a file.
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
    uploads,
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
    uploads,
)
