"""From a request and a table to a measured model.

A `recipe` is the request. `plan` settles it against the table, using `splits`. `train` reads the
rows, has `fitting` fit and calibrate each model, and has `measuring` measure the one to be served.
A `search` fits its `candidates` in the same way. `warming` compiles the kernels at start-up.
"""
