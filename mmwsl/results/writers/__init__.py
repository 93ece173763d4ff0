"""Writers of predictions and exported datasets."""
