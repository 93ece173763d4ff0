"""Proposals from hierarchical grouping: Selective Search and MCG-style segments."""
