"""Necks for frozen feature maps."""
