"""Other servers' wire formats, each a thin translation in front of the one scoring core."""
