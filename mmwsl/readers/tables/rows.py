"""Parsing of delimited text and JSON into rows of strings.

Rows are generated on demand, because a list of them takes about 20 times the file's size.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from mmwsl.readers.tables.label_studio import flatten_tasks, is_task
from mmwsl.readers.text_files import MAX_TABLE_BYTES, read_text
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json", ".jsonl")


class Row(NamedTuple):
    """One non-empty row of a table.

    Attributes:
        location: The row's location for error messages, such as `row 7`.
        cells: The cell values as stripped strings.
    """

    location: str
    cells: list[str]


RowSource = Callable[[], Iterator[Row]]  # Each call iterates over the rows from the start.


def parse_delimited_text(
    file: Path, text: str, delimiter: str, strict: bool = True
) -> Iterator[Row]:
    """Parse CSV text with a given delimiter.

    Args:
        file: The source file, for error messages.
        text: The result of `read_text`.
        delimiter: The character that separates the cells.
        strict: Whether an unclosed or misplaced quote is an error.

    Yields:
        The non-empty rows, each numbered by the line on which it starts.

    Raises:
        InputError: If the text is not valid CSV.
    """
    if strict:  # Remove spaces after a closing quote, which the csv module's strict mode rejects.
        text = re.sub(rf'" +(?=[{delimiter}\n]|$)', '"', text)
    lines = (match[0] for match in re.finditer(".*\n|.+", text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start_line = 1
    try:
        for values in reader:
            if any(cells := list(map(str.strip, values))):
                yield Row(f"row {start_line}", cells)
            start_line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file}, row {start_line}: a quote is unclosed or misplaced ({error})"
        ) from error


def read_json_rows(file: Path, encoding: str | None = None) -> RowSource:
    """Read a JSON or JSON Lines table.

    Args:
        file: A file that contains a list of objects, a list of rows, an object keyed by image, an
            object that wraps one list of objects, or Label Studio's tasks.
        encoding: As for `read_text`.

    Returns:
        The source of the non-empty rows. For objects, the first row is a header made of their keys.

    Raises:
        InputError: If the file is not valid JSON, has another structure or exceeds a size limit.
    """
    text = read_text(file, encoding)
    try:
        if file.suffix.lower() == ".jsonl":
            data: Any = [_parse_json(line) for line in text.split("\n") if line.strip()]
        else:
            data = _parse_json(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from error
    if isinstance(data, dict):
        data = _extract_entries(data)
    if not isinstance(data, list):
        raise InputError(f"{file} must contain a list of entries, or an object keyed by image")
    if all(isinstance(entry, list) for entry in data):
        return lambda: build_rows((f"entry {number}", row) for number, row in enumerate(data, 1))
    for number, entry in enumerate(data, 1):
        if not isinstance(entry, dict):
            raise InputError(f'{file}, entry {number}: expected an object with "image" and "tags"')
    numbers: Sequence[int] = range(1, len(data) + 1)
    if any(map(is_task, data)):
        numbers, data = flatten_tasks(file, data)
    header = {key.strip().casefold(): key for entry in data for key in entry}
    if len(header) * len(data) > MAX_TABLE_BYTES:
        raise InputError(
            f"{file} has {len(header):,} distinct keys; list each image's tags under the key 'tags'"
        )

    def iter_rows() -> Iterator[Row]:
        entries = ({key.strip().casefold(): item for key, item in entry.items()} for entry in data)
        body = (
            (f"entry {number}", [entry.get(key) for key in header])
            for number, entry in zip(numbers, entries)
        )
        return build_rows(chain([("the keys", list(header.values()))], body))

    return iter_rows


def build_rows(raw_rows: Iterable[tuple[str, Sequence[Any]]]) -> Iterator[Row]:
    """Convert values of any type to rows of strings. Lists and objects become JSON.

    Args:
        raw_rows: (location, values) pairs.

    Yields:
        The non-empty rows.
    """
    for location, values in raw_rows:
        if any(cells := list(map(_format_cell, values))):
            yield Row(location, cells)


def _extract_entries(data: dict[str, Any]) -> list[Any]:
    """Unwrap the only list of objects in `data`, or otherwise treat its keys as image names."""
    object_lists = [
        value
        for value in data.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    # A key that contains a dot is assumed to be a file name.
    if len(object_lists) == 1 and not any("." in key for key in data):
        return object_lists[0]
    return [
        {"image": key, **(value if isinstance(value, dict) else {"tags": value})}
        for key, value in data.items()
    ]


def _parse_json(text: str) -> Any:
    """Parse JSON, rejecting duplicate keys and converting NaN and Infinity to None."""
    return json.loads(text, object_pairs_hook=_build_unique_dict, parse_constant=lambda _: None)


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entry := dict(pairs)) < len(pairs):
        key_counts = Counter(key for key, _ in pairs)
        duplicate_keys = [repr(key) for key, count in key_counts.items() if count > 1]
        raise ValueError(f"an object repeats the key {format_items(duplicate_keys)}")
    return entry


def _format_cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()
