"""The options that settle how an ambiguous dataset is read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast


class ReaderOptions(TypedDict, total=False):
    """The keyword-only parameters of `read_tagged`, `inspect_data`, `TaggedDataset` and `fit`.

    Each defaults to None. The column options and `separator` have no effect without a tag table.

    Attributes:
        encoding: The encoding of text files that have no byte-order mark, such as `cp1252` or
            `shift_jis`. The default is UTF-8.
        classes: A file that names the classes, for labels that are indices or ids.
        image_column: The table column that contains the image names.
        tag_column: The table column or columns that contain the tags.
        presence_column: The 0/1 table column that states whether the tag in its row is present.
        ignore_columns: The table columns that have no effect on the tags.
        separator: The text between the tags in one cell. The default is `|`.
    """

    encoding: str | None
    classes: str | Path | None
    image_column: str | None
    tag_column: str | Sequence[str] | None
    presence_column: str | None
    ignore_columns: Sequence[str] | None
    separator: str | None


def select_reader_options(arguments: Mapping[str, Any]) -> ReaderOptions:
    """Select the reader options from a larger set of arguments.

    Args:
        arguments: Keyword arguments, or `vars(args)` of a command.

    Returns:
        The entries whose keys are in `ReaderOptions`.
    """
    names = ReaderOptions.__annotations__
    return cast(ReaderOptions, {name: arguments[name] for name in names if name in arguments})


def list_column_names(value: str | Sequence[str] | None) -> list[str]:
    """Convert the value of a column option to a list.

    Args:
        value: One name, several names, or None.

    Returns:
        The names.
    """
    return [value] if isinstance(value, str) else list(value or ())
