"""Parsing of the cells of a tag table: booleans, and lists of tags."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mmwsl.readers.tables.label_studio import extract_labels
from mmwsl.readers.tables.workbook import UNCALCULATED
from mmwsl.structures.record import NO_LABEL
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name, normalize_name

TRUE_VALUES = {"1", "true", "yes", "y", "x", "✓", "✔", "wahr", "vrai"}
FALSE_VALUES = {"0", "false", "no", "n", "", "-", "falsch", "faux"}
_FORMULA_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"}
_LIST = re.compile(r"""\[.*\]|\{.*\}|\((['"].*)?\)|set\(\)""", re.DOTALL)
_QUOTED_ITEM = re.compile(r"""(?:np\.str_\()?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\)?""")


@lru_cache(maxsize=256)
def normalize_boolean(cell: str) -> str:
    """Normalize a cell for comparison with `TRUE_VALUES` and `FALSE_VALUES`.

    Args:
        cell: The cell's text.

    Returns:
        The shortest form of a number, so that `1,0` becomes `1`, or other text case-folded.
    """
    try:
        return f"{float(cell.replace(',', '.')):.17g}"
    except ValueError:
        return casefold_name(cell)


def parse_boolean(cell: str, column_name: str, advice: str) -> bool:
    """Parse a cell of a 0/1 column.

    Args:
        cell: The cell's text.
        column_name: The name of its column, for the error message.
        advice: The remedy, for the error message.

    Returns:
        The value. An empty cell is False.

    Raises:
        InputError: If the cell is not a boolean.
    """
    value = normalize_boolean(cell)
    if value not in TRUE_VALUES and value not in FALSE_VALUES:
        check_formula_result(cell)
        raise InputError(f"{cell!r} in the column {column_name!r} is not 0 or 1. {advice}")
    return value in TRUE_VALUES


def check_formula_result(cell: str) -> None:
    """Check that a cell is not the result of a failed or uncalculated formula.

    Args:
        cell: The cell's text.

    Raises:
        InputError: If it is.
    """
    if cell == UNCALCULATED:
        raise InputError(
            "a formula has no saved value. Open the workbook in a spreadsheet program and save it"
        )
    if cell in _FORMULA_ERRORS:
        raise InputError(f"{cell} is a formula error, not a tag")


def is_list(cell: str) -> bool:
    """Recognize a cell that is a list literal.

    Args:
        cell: The cell's text.

    Returns:
        Whether it is enclosed in brackets or braces, or is a tuple of strings.
    """
    return bool(_LIST.fullmatch(cell))


@lru_cache(maxsize=4096)
def parse_tags(cell: str, separator: str) -> tuple[str, ...]:
    """Parse `cat|dog`, or a list as JSON, Python, NumPy or Label Studio writes it.

    Args:
        cell: The cell's text.
        separator: The text between the tags of a cell that is not a list.

    Returns:
        The non-empty tags.

    Raises:
        InputError: If the cell is a formula error, or a list whose items are not names.
    """
    check_formula_result(cell)
    if is_list(cell):
        tags = [tag for item in _parse_list(cell) for tag in item.split("|")]
    elif cell.startswith(("['", '["', '{"')):
        raise InputError(f"the list {cell[:80]!r} is not closed")
    else:
        tags = cell.split() if separator == " " else cell.split(separator)
    return tuple(tag.strip() for tag in tags if normalize_name(tag) not in ("", NO_LABEL))


def find_joined_tag(tags: Collection[str], has_multiple_tags: bool) -> tuple[str, str] | None:
    """Find a tag that could be several, because its parts also occur in other tags.

    Args:
        tags: The distinct tags of a table.
        has_multiple_tags: Whether the table evidently has another way to give several tags. If so,
            spaces and other characters that are common in names are not considered.

    Returns:
        The tag and its possible separator, or None.
    """
    tag_by_key = {casefold_name(tag): tag for tag in tags}
    for separator in ",;\n" if has_multiple_tags else ",;\n\t/+& ":
        parts_by_tag = {
            tag: {casefold_name(part) for part in tag.split(separator)} - {""}
            for tag in tag_by_key.values()
        }
        counts = Counter(part for parts in parts_by_tag.values() for part in parts)
        # `traffic light` and `traffic sign` share a word, but they are not lists.
        quantifier = any if separator in ",;\n" else all
        for tag, parts in parts_by_tag.items():
            if len(parts) > 1 and (
                separator == ";"
                or any(part in tag_by_key for part in parts)
                or quantifier(counts[part] > 1 for part in parts)
            ):
                return tag, separator
    return None


def _parse_list(cell: str) -> list[str]:
    items: list[Any] = [None]
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        # `ast.literal_eval` would concatenate the items of NumPy's `['cat' 'dog']`.
        body = cell.removeprefix("set")[1:-1]
        if not _QUOTED_ITEM.sub("", body).strip(", \n"):
            with suppress(ValueError, SyntaxError):
                items = [ast.literal_eval(item) for item in _QUOTED_ITEM.findall(body)]
        elif re.fullmatch(r"[\d\s]+", body):
            items = body.split()
        elif not re.search(r"""['"\[\]{}]|\.\.\.""", body):
            items = body.split(",")
    else:
        items = []
        for item in value if isinstance(value, list) else [value] * bool(value):
            labels = extract_labels(item) if isinstance(item, dict) else None
            items += [item] if labels is None else labels
    if not all(isinstance(item, str | int | float) for item in items):
        raise InputError(f"the tags must be names, not {cell[:80]!r}")
    return list(map(str, items))
