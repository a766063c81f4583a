"""The compiled kernels: binning, growing and routing."""
