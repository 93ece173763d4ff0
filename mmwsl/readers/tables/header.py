"""Detection of a table's sheet, delimiter, header row and column roles."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mmwsl.images.formats import IMAGE_SUFFIXES
from mmwsl.readers.options import ReaderOptions, list_column_names
from mmwsl.readers.tables.rows import Row, RowSource, parse_delimited_text, read_json_rows
from mmwsl.readers.tables.workbook import read_workbook
from mmwsl.readers.text_files import read_text
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name, format_items

# Normalized names of the image column, in order of priority.
IMAGE_COLUMNS = (
    "image", "imagepath", "filepath", "path", "filename", "file", "imagename", "imagefile",
    "images", "img", "imgpath", "photo", "picture", "imageid", "name", "id",
)  # fmt: skip
TAG_COLUMNS = (
    "tags", "tag", "labels", "label", "classes", "class", "categories", "category", "choice",
    "choices", "tagname", "labelname", "classname", "categoryname",
)  # fmt: skip
_DELIMITERS = ",;\t|"
# The header is searched for within these limits from the start of the table.
_HEADER_SEARCH_ROWS = 50
_HEADER_SEARCH_CHARS = 100_000


@dataclass(frozen=True)
class Table:
    """A parsed table with a known header.

    Args:
        file: The source file, for error messages.
        header: The header row.
        image_column: The index of the column that contains the image names.
        header_index: The number of non-empty rows before the header.
        iter_rows: The source of all non-empty rows.
    """

    file: Path
    header: Row
    image_column: int
    header_index: int
    iter_rows: RowSource

    def iter_body(self) -> Iterator[Row]:
        """Iterate over the rows after the header.

        Yields:
            The non-empty rows, padded to the length of the header.

        Raises:
            InputError: If a row has a value in an unnamed column after the image column. One
                before it is allowed, because pandas writes its index there.
        """
        names = self.header.cells
        folded_names = list(map(casefold_name, names))
        unnamed = [i for i in range(self.image_column + 1, len(names)) if not names[i]]
        for row in islice(self.iter_rows(), self.header_index + 1, None):
            cells = row.cells + [""] * (len(names) - len(row.cells))
            # Concatenated files repeat their header. The first test is a fast path for data rows.
            if (
                names[self.image_column] in cells
                and list(map(casefold_name, cells)) == folded_names
            ):
                continue
            if values := list(filter(None, [cells[i] for i in unnamed] + cells[len(names) :])):
                raise InputError(
                    f"{self.file}, {row.location}: {values[0]!r} is in a column that has no "
                    "header. Separate an image's tags with |, as in cat|dog"
                )
            yield Row(row.location, cells)


class _HeaderCandidate(NamedTuple):
    """A possible header row. The smallest candidate in tuple order is the most likely."""

    # (has no tag column, has no name in IMAGE_COLUMNS, has no file name in the next row,
    # priority of the image column's name)
    rank: tuple[bool, bool, bool, int]
    row_index: int
    image_column: int


def normalize_column_name(name: str) -> str:
    """Normalize a column name, so that `File name`, `file_name` and `#filename` are equal.

    Args:
        name: The text of a header cell.

    Returns:
        The case-folded letters and digits of the name.
    """
    return re.sub(r"[\W_]", "", casefold_name(name))


def find_tag_columns(header: Row) -> list[int]:
    """Find the columns with a name in `TAG_COLUMNS`, optionally numbered as in `tag 1`.

    Args:
        header: The header row.

    Returns:
        The column indices in ascending order.
    """
    names = [normalize_column_name(cell).rstrip("0123456789") for cell in header.cells]
    return [column for column, name in enumerate(names) if name in TAG_COLUMNS]


def find_columns(header: Row, name: str) -> list[int]:
    """Find the columns that an option names, ignoring letter case.

    Args:
        header: The header row.
        name: The value of the option.

    Returns:
        The column indices in ascending order.
    """
    return [i for i, cell in enumerate(header.cells) if casefold_name(cell) == casefold_name(name)]


def read_table(file: Path, options: ReaderOptions) -> Table:
    """Read a table with the sheet, delimiter and first row that give the most likely header.

    Args:
        file: A delimited text, Excel, JSON or JSON Lines file.
        options: The reader options.

    Returns:
        The table.

    Raises:
        InputError: If the file is malformed or in an unsupported format, or has no header or body.
    """
    suffix = file.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".parquet", ".mat"):
        raise InputError(f"{file} has an unsupported format; save it as .xlsx or CSV")
    if suffix in (".xlsx", ".xlsm"):
        iter_rows = _read_best_sheet(file, options)
    elif suffix in (".json", ".jsonl"):
        iter_rows = read_json_rows(file, options.get("encoding"))
    else:
        iter_rows = _read_delimited_file(file, options)
    if not (candidate := _find_header(iter_rows(), options)):
        if name := options.get("image_column"):
            raise InputError(f"{file} has no header row with the `image_column` {name!r}")
        raise InputError(
            f"{file} has no header row. It requires the columns 'image' and 'tags', or 'image' "
            "and one 0/1 column per class. If the image column has another name, specify it with "
            "`image_column`"
        )
    header = next(islice(iter_rows(), candidate.row_index, None))
    table = Table(file, header, candidate.image_column, candidate.row_index, iter_rows)
    if next(table.iter_body(), None) is None:
        raise InputError(f"{file} lists no images")
    return table


def _read_best_sheet(file: Path, options: ReaderOptions) -> RowSource:
    """Read the sheet with the most likely header, or no rows if no sheet has a header."""
    sheets = read_workbook(file)
    # The priority of the image column's name does not break a tie between sheets.
    ranks = {
        name: candidate.rank[:3]
        for name, rows in sheets.items()
        if (candidate := _find_header(iter(rows), options))
    }
    best_sheets = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    if len(best_sheets) > 1:
        raise InputError(
            f"{file} has tags on several sheets ({format_items(best_sheets)}); keep only one"
        )
    return (sheets[best_sheets[0]] if best_sheets else []).__iter__


def _read_delimited_file(file: Path, options: ReaderOptions) -> RowSource:
    """Parse with the delimiter that gives the most likely header. Return no rows if none does."""
    text = read_text(file, options.get("encoding"))
    ranks = {}
    for delimiter in _DELIMITERS:
        rows = parse_delimited_text(file, text[:_HEADER_SEARCH_CHARS], delimiter, strict=False)
        if candidate := _find_header(rows, options):
            ranks[delimiter] = candidate.rank
    delimiter = min(ranks, key=ranks.__getitem__, default=",")
    return partial(parse_delimited_text, file, text if ranks else "", delimiter)


def _find_header(all_rows: Iterator[Row], options: ReaderOptions) -> _HeaderCandidate | None:
    """Find the most likely header among the rows that precede the first data row."""
    rows = list(islice(all_rows, _HEADER_SEARCH_ROWS + 1))
    tag_names = list_column_names(options.get("tag_column"))
    candidates = []
    for row_index, row in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        if _find_file_name_columns(row):
            # A row with several values is data. A single value may be a title with a file name.
            if sum(map(bool, row.cells)) > 1:
                break
            continue
        names = [normalize_column_name(cell) for cell in row.cells]
        has_next_row = row_index + 1 < len(rows)
        file_name_columns = _find_file_name_columns(rows[row_index + 1]) if has_next_row else []
        selected_columns = [column for name in tag_names for column in find_columns(row, name)]
        named_columns = [names.index(name) for name in IMAGE_COLUMNS if name in names]
        named_columns = [column for column in named_columns if column not in selected_columns]
        if image_name := options.get("image_column"):
            image_columns = named_columns = find_columns(row, image_name)
        else:
            # File names in the next row identify the image column more reliably than its name.
            image_columns = (
                [column for column in named_columns if column in file_name_columns]
                or [column for column in file_name_columns if column < len(names)]
                or named_columns
            )
        if not image_columns:
            continue
        image_column = image_columns[0]
        if any(cell for column, cell in enumerate(row.cells) if column != image_column):
            name = names[image_column]
            priority = IMAGE_COLUMNS.index(name) if name in IMAGE_COLUMNS else len(IMAGE_COLUMNS)
            has_tags = bool(selected_columns or find_tag_columns(row))
            rank = (not has_tags, not named_columns, not file_name_columns, priority)
            candidates.append(_HeaderCandidate(rank, row_index, image_column))
    return min(candidates, default=None)


def _find_file_name_columns(row: Row) -> list[int]:
    """Find the indices of the cells that end with an image suffix."""
    return [
        column for column, cell in enumerate(row.cells) if cell.lower().endswith(IMAGE_SUFFIXES)
    ]
