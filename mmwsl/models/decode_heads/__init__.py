"""Decode heads for semantic segmentation."""
