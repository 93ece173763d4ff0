"""Utilities for data samples, losses and in-memory caching."""
