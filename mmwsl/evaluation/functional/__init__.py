"""Metric functions, used by both the registered metrics and a run's per-class scores."""
