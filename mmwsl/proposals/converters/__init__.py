"""Import and export of other tools' proposal files."""
