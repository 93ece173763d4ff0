"""Seed miners, pseudo-mask generation and mask post-processing."""
