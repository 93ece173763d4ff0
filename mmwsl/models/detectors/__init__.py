"""Detectors, and their interface for test-time averaging."""
