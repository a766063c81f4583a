"""The kernels of gradient boosting. Its trees are stored, scored and explained as `trees` are.

Read `gradients`, `histograms`, `splitting` and `growing` for one tree, and `rounds` for many.
"""
