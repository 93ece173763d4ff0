"""Data structures that the other packages exchange."""
