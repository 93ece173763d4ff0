"""General utilities: errors, text, files, caches and parallelism."""
