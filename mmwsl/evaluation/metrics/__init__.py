"""Metrics that are registered for use in `val_evaluator` and `test_evaluator`."""
