"""The run directory that `fit` writes, and its stored formats."""
