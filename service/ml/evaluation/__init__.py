"""How good a model is, and why.

`ranking` and `metrics` have the figures, `importance` and `curves` the reasons for them, and
`guards` the warnings. `saved_scores` and `drift_reference` are stored with a model, so that curves
and `drift` can be worked out later.
"""
