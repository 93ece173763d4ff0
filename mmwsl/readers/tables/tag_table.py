"""Reader for tag tables: a `tags` column, one row per tag, or one 0/1 column per class."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmwsl.readers.options import ReaderOptions
from mmwsl.readers.splits import check_no_split, find_file_split, select_split
from mmwsl.readers.tables.cells import (
    check_formula_result,
    find_joined_tag,
    is_list,
    normalize_boolean,
    parse_boolean,
    parse_tags,
)
from mmwsl.readers.tables.columns import Columns, assign_columns
from mmwsl.readers.tables.header import Table, read_table
from mmwsl.readers.tables.image_resolver import ImageResolver
from mmwsl.readers.tables.rows import Row
from mmwsl.readers.tagged_data import TaggedData
from mmwsl.structures.record import Instance, Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name, format_items

_CLASS_ADVICE = (
    "If that column contains the tags, specify it with `tag_column`; if it is not a class, with "
    "`ignore_columns`"
)
_PRESENCE_ADVICE = "Use 0 or 1, or to keep the tags of all rows, specify it with `ignore_columns`"


class _Entry(NamedTuple):
    """What one or several rows state about an image."""

    location: str
    tags: tuple[str, ...]
    absent_tags: tuple[str, ...]


def read_tag_table(
    file: Path, image_directory: Path, split: str | None, options: ReaderOptions
) -> TaggedData:
    """Read the images and tags that a table lists.

    Args:
        file: A delimited text, Excel, JSON or JSON Lines table.
        image_directory: The directory in which the image names are resolved.
        split: The value of the table's `split` column in the rows to read.
        options: The reader options.

    Returns:
        The dataset, with one record per image in table order. The record of a missing image has a
        path that does not exist.

    Raises:
        InputError: If the table is malformed or ambiguous.
    """
    if options.get("separator") == "":
        raise InputError("`separator` must not be empty")
    table = read_table(file, options)
    columns = assign_columns(table, options)
    split = _select_table_split(file, columns, split)
    resolver = ImageResolver(image_directory, split or find_file_split(Path(file.name)))
    # Such a row states all the tags of its image. Other rows are merged.
    are_rows_complete = bool(columns.classes) or columns.annotation_id is not None
    entries: dict[str, _Entry] = {}
    location_by_tag: dict[str, str] = {}
    lists: set[str] = set()
    for row in _iter_selected_rows(table, columns, split):
        try:
            tags, absent_tags = _parse_row(row, table, columns, options.get("separator") or "|")
            if not (image_name := row.cells[table.image_column]):
                if tags:
                    raise InputError(f"the tag {tags[0]!r} has no image; add the image name")
                continue
            check_formula_result(image_name)
            image_id = resolver.resolve_name(image_name)
            entry = _Entry(row.location, tags, absent_tags)
            if previous := entries.get(image_id):
                entry = _merge_entries(previous, entry, are_rows_complete, image_name)
        except InputError as error:
            raise InputError(f"{file}, {row.location}: {error}") from None
        entries[image_id] = entry
        for tag in tags:
            location_by_tag.setdefault(tag, row.location)
        lists.update(filter(is_list, (row.cells[column] for column in columns.tags)))
    if not entries:
        raise InputError(f"{file} lists no images")
    _check_not_vectors(file, lists)
    if columns.tags and options.get("separator") is None:
        has_multiple_tags = bool(lists) or any(len(entry.tags) > 1 for entry in entries.values())
        _check_separator(file, location_by_tag, has_multiple_tags or are_rows_complete)

    build_instances = cache(lambda tags: tuple(map(Instance, tags)))
    records = [
        Record(image_id, resolver.get_path(image_id), build_instances(entry.tags))
        for image_id, entry in entries.items()
    ]
    return TaggedData(
        records,
        "table" if columns.annotation_id is None else "label-studio",
        file,
        image_directory if len(columns.split_names) < 2 else None,
        list(columns.classes.values()),
        split,
    )


def _select_table_split(file: Path, columns: Columns, split: str | None) -> str | None:
    if split is None and len(columns.split_names) > 1:
        raise InputError(
            f"{file} has rows of several splits ({format_items(sorted(columns.split_names))}). "
            "Select one with `split`, or to read all rows, specify the column with `ignore_columns`"
        )
    if split is not None and columns.split_names:
        return select_split(map(casefold_name, columns.split_names), split, file)
    check_no_split(split, file)
    return None


def _iter_selected_rows(table: Table, columns: Columns, split: str | None) -> Iterator[Row]:
    """Skip the rows of other splits, and Label Studio's tasks that have no annotation."""
    for row in table.iter_body():
        cells = row.cells
        if split and columns.split is not None and casefold_name(cells[columns.split]) != split:
            continue
        if columns.annotation_id is not None and not cells[columns.annotation_id]:
            continue
        if columns.canceled is None or cells[columns.canceled].lower() not in ("true", "1"):
            yield row


def _parse_row(
    row: Row, table: Table, columns: Columns, separator: str
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the distinct tags that a row marks as present, and those it marks as absent."""
    cells = row.cells
    tags = [tag for column in columns.tags for tag in parse_tags(cells[column], separator)]
    tags += [
        name
        for column, name in columns.classes.items()
        if cells[column] != "0" and parse_boolean(cells[column], name, _CLASS_ADVICE)
    ]
    if tags and columns.presence is not None:
        name = table.header.cells[columns.presence]
        if not cells[columns.presence]:
            raise InputError(f"the column {name!r} is empty. {_PRESENCE_ADVICE}")
        if not parse_boolean(cells[columns.presence], name, _PRESENCE_ADVICE):
            return (), _deduplicate_tags(tags)
    return _deduplicate_tags(tags), ()


def _merge_entries(first: _Entry, second: _Entry, are_complete: bool, image_name: str) -> _Entry:
    """Merge the rows of one image, unless they contradict each other."""
    if first[1:] == second[1:]:
        return first
    tags = _deduplicate_tags(first.tags + second.tags)
    absent_tags = _deduplicate_tags(first.absent_tags + second.absent_tags)
    is_negative = any(not entry.tags and not entry.absent_tags for entry in (first, second))
    if (
        (are_complete and not len(tags) == len(first.tags) == len(second.tags))
        or (is_negative and tags)
        or not set(map(casefold_name, tags)).isdisjoint(map(casefold_name, absent_tags))
    ):
        raise InputError(f"{image_name!r} contradicts {first.location}; remove one of the two rows")
    return first._replace(tags=tags, absent_tags=absent_tags)


def _deduplicate_tags(tags: Sequence[str]) -> tuple[str, ...]:
    """Keep the first spelling of each tag, in order."""
    first_spellings: dict[str, str] = {}
    for tag in tags:
        first_spellings.setdefault(casefold_name(tag), tag)
    return tuple(first_spellings.values())


def _check_not_vectors(file: Path, lists: set[str]) -> None:
    """Reject a column of multi-hot vectors, such as `[0, 1, 1]`, whose classes have no names."""
    lengths = set()
    for cell in lists:
        items = parse_tags(cell, "|")
        if not {"0", "1"}.issuperset(map(normalize_boolean, items)):
            return
        lengths.add(len(items))
    if len(lengths) == 1 and min(lengths) > 1:
        raise InputError(
            f"{file} has 0/1 vectors such as {min(lists)[:80]}; use one column per class"
        )


def _check_separator(file: Path, location_by_tag: dict[str, str], has_multiple_tags: bool) -> None:
    if joined := find_joined_tag(location_by_tag, has_multiple_tags):
        tag, separator = joined
        raise InputError(
            f"{file}, {location_by_tag[tag]}: {tag!r} could be one tag or several. Set `separator` "
            f"to {separator!r} if it is several, or to '|' if it is one"
        )
