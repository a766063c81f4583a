"""The service's operations, independent of HTTP. They join `service.store` to the modelling code.

Start with `context`, which nearly every function takes. Then follow a model's life: `datasets`,
`models` (or `searches`), `results`, `serving`, `deployments` (with `promotion_checks`),
`decisions`, `outcomes` and `monitoring`.

`evaluations` and `drift` measure a model on other data, allowing for any `overlap` with its
training rows. `batches` scores files, and `exports` writes a model to one. `jobs`, `idempotency`,
`keys` and `views` support the rest, and `demo` adds the examples from `demo_data`.
"""
