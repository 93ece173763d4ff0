"""Fixtures for the reader tests."""

import pytest


@pytest.fixture
def write_files():
    """Return a function that writes the same text to several paths under a directory."""

    def write_text_files(directory, *names, text=""):
        for name in names:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)

    return write_text_files
