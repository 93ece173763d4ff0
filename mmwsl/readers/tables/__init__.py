"""Readers of tag tables: CSV, TSV, Excel and JSON."""
