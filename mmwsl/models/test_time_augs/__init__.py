"""Test-time augmentation wrappers."""
