"""Logistic, LDA and MLP members, all kept as small dense networks."""
