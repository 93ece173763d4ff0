"""Formatting of CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def format_csv(rows: Iterable[Sequence[str]]) -> str:
    """Format rows as CSV, with an apostrophe before any cell that would be parsed as a formula.

    Args:
        rows: The cells of each row, including the header.

    Returns:
        The CSV text. Non-ASCII text starts with a byte-order mark, which Excel needs to detect
            UTF-8.
    """
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [f"'{cell}" if cell.lstrip().startswith(_FORMULA_PREFIXES) else cell for cell in row]
        for row in rows
    )
    text = buffer.getvalue()
    return text if text.isascii() else f"\ufeff{text}"
