"""The compiled kernels that grow, score and explain trees.

Read `forest` for the format first. Growing is `histograms`, `splitting`, `growing` and `finishing`.
`routing` and `columnwise` score rows, `shapley` explains them, and `shuffling` measures importance.
"""
