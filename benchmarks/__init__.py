"""Speed beside the peers, as ratios from one run. See docs/benchmarks.md."""
