"""Training and testing hooks."""
