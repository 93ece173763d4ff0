"""High-level operations: fit, predict, export, inspect, train and test.

Import each from its module. This package imports nothing, so that `inspection` loads without torch.
"""
