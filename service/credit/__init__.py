"""From a probability to a credit decision, and how a deployed model fares."""
