"""The endpoints, with one module for each resource. Their docstrings appear in Swagger UI.

A user meets them in this order: `datasets`, `models`, `results`, `scoring`, `deployments`,
`decisions`, `monitoring`. `searches`, `evaluations` and `batches` start jobs, and share the routes
in `jobs`. `mlflow` and `inference` speak other servers' protocols, and `operations` has the health
checks and metrics.
"""
