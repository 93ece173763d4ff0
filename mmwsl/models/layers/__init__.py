"""Global pooling and dropout layers for the heads."""
