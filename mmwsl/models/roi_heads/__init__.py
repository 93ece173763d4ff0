"""RoI heads and their components."""
