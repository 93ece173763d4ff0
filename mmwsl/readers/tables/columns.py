"""The role of each column of a tag table: it is used, known to be irrelevant, or refused."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from mmwsl.readers.options import ReaderOptions, list_column_names
from mmwsl.readers.tables.cells import FALSE_VALUES, TRUE_VALUES, normalize_boolean
from mmwsl.readers.tables.header import (
    IMAGE_COLUMNS,
    Table,
    find_columns,
    find_tag_columns,
    normalize_column_name,
)
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name, format_items

logger = logging.getLogger(__name__)

# All names are normalized.
_INDEX_COLUMNS = {"id", "index", "idx", "unnamed0", "annotationid", "annotator", "agreement"}
# These are irrelevant, except that in a table of 0/1 columns they are classes if they are boolean.
_METADATA_COLUMNS = {
    *IMAGE_COLUMNS, "note", "notes", "comment", "comments", "description", "remark", "remarks",
    "caption", "title", "date", "time", "datetime", "timestamp", "created", "updated", "modified",
    "source", "url", "license", "author", "photographer", "camera", "latitude", "longitude",
    "width", "height", "size", "filesize", "md5", "sha256", "xmin", "ymin", "xmax", "ymax", "x1",
    "y1", "x2", "y2", "bbox", "row", "no", "number", "createdat", "updatedat", "createdby",
    "updatedby", "datecaptured",
}  # fmt: skip
_METADATA_SUFFIX = re.compile(r"[ _-](id|date|time|url|width|height)$", re.IGNORECASE)
_PRESENCE_COLUMNS = ("confidence", "present", "presence")
_SPLIT_COLUMNS = ("split", "subset", "partition")
_FOLD_COLUMNS = ("isvalid", "isval", "istrain", "istest", "fold", "kfold")
_NEGATIVE_COLUMNS = ("unlabeled", "unlabelled")  # Roboflow's column for images without a class.
_BINARY_LABELS = ({"0", "1"}, {"false", "true"}, {"no", "yes"})
_MAX_SAMPLED_VALUES = 100  # A column with more distinct values is not boolean.


@dataclass
class Columns:
    """The indices of a table's columns, by role.

    Args:
        tags: The columns whose cells are tags.
        classes: The 0/1 columns, with their class names.
        presence: The 0/1 column that states whether the tags of its row are present.
        split: The column that names the split of its row.
        annotation_id: Label Studio's column, which is empty for a task without an annotation.
        canceled: Label Studio's column that marks a skipped task.
        split_names: The distinct values of the column `split`.
    """

    tags: list[int] = field(default_factory=list)
    classes: dict[int, str] = field(default_factory=dict)
    presence: int | None = None
    split: int | None = None
    annotation_id: int | None = None
    canceled: int | None = None
    split_names: set[str] = field(default_factory=set)


def assign_columns(table: Table, options: ReaderOptions) -> Columns:
    """Assign a role to every column of a table.

    Args:
        table: The table.
        options: The reader options that name columns.

    Returns:
        The columns that are used.

    Raises:
        InputError: If the table has no tags, or a column that could change the meaning of a row.
    """
    assigner = _ColumnAssigner(table, options)
    try:
        return assigner.assign_roles()
    except InputError as error:
        raise InputError(f"{table.file}, {table.header.location}: {error}") from None


class _ColumnAssigner:
    """Removes columns from `unassigned` as it gives them roles."""

    def __init__(self, table: Table, options: ReaderOptions) -> None:
        self.table, self.options = table, options
        self.names = table.header.cells
        self.keys = list(map(normalize_column_name, self.names))
        self.values = _sample_values(table)
        self.unassigned = sorted({*range(len(self.names))} - {table.image_column})

    def assign_roles(self) -> Columns:
        self._take_named("ignore_columns", self.options.get("ignore_columns"))
        selected = self._take_named("tag_column", self.options.get("tag_column"))
        presence = self._take_named("presence_column", self.options.get("presence_column"))
        columns = Columns(canceled=self._take_first(["wascancelled"]))
        if "annotator" in self.keys:
            columns.annotation_id = self._take_first(["annotationid"])
        if not any(self.keys[i] in _SPLIT_COLUMNS and self._is_boolean(i) for i in self.unassigned):
            columns.split = self._take_first(_SPLIT_COLUMNS)
            columns.split_names = set() if columns.split is None else self.values[columns.split]
        self._take([column for column in self.unassigned if self._is_index(column)])

        named = [i for i in find_tag_columns(self.table.header) if i in self.unassigned]
        candidates = selected or named
        if not candidates and columns.annotation_id is not None:
            candidates = self._list_unexplained()  # Label Studio's controls have any name.
        if not presence and self._are_classes(candidates):
            columns.classes = self._name_classes(selected or self._take_class_columns())
        else:
            if not selected and len({self.keys[i].rstrip("0123456789") for i in candidates}) != 1:
                names = self._format_names(candidates or self.unassigned)
                raise InputError(
                    f"any of {names} could contain the tags; select the column with `tag_column`"
                )
            columns.tags = self._take(candidates)
            columns.presence = presence[0] if presence else self._take_first(_PRESENCE_COLUMNS)
        # `tag_column` settles the other columns that could contain the tags.
        self._take([column for column in named if not self._is_boolean(column)])
        if unexplained := self._list_unexplained():
            raise InputError(
                f"{self._format_names(unexplained)} could change the meaning of a row. Specify "
                "each with `ignore_columns` if it does not, with `presence_column` if it states "
                "whether the tag is present, or with `tag_column` if it contains tags"
            )
        return columns

    def _take(self, columns: list[int]) -> list[int]:
        self.unassigned = sorted({*self.unassigned} - {*columns})
        return columns

    def _take_first(self, keys: Sequence[str]) -> int | None:
        columns = self._take([i for i in self.unassigned if self.keys[i] in keys][:1])
        return columns[0] if columns else None

    def _take_named(self, option: str, names: str | Sequence[str] | None) -> list[int]:
        columns = []
        for name in list_column_names(names):
            if matches := find_columns(self.table.header, name):
                columns += matches
            elif option == "ignore_columns":  # The validation table may lack the column.
                logger.warning("%s has no column %r to ignore", self.table.file, name)
            else:
                listing = format_items(list(map(repr, self.names)), 30)
                raise InputError(f"`{option}` is {name!r}, but the columns are {listing}")
        return self._take(columns)

    def _take_class_columns(self) -> list[int]:
        if names := [self.names[i] for i in self.unassigned if self.keys[i] in _FOLD_COLUMNS]:
            raise InputError(
                f"{format_items(list(map(repr, names)))} could be a class or a split; list it in "
                "`ignore_columns`, or rename it if it is a class"
            )
        columns = [i for i in self.unassigned if self._is_boolean(i) or not self._is_metadata(i)]
        return [i for i in self._take(columns) if self.keys[i] not in _NEGATIVE_COLUMNS]

    def _are_classes(self, columns: Sequence[int]) -> bool:
        """Check whether all columns with names such as `label` are the 0/1 columns of classes."""
        if columns and self.options.get("classes"):
            return False
        boolean_count = sum(map(self._is_boolean, {*columns, *self._list_unexplained()}))
        return all(
            self._has_binary_labels(column)
            or (boolean_count > 1 and self.keys[column] != "tags" and self._is_boolean(column))
            for column in columns
        )

    def _has_binary_labels(self, column: int) -> bool:
        """Check for 0 and 1 as the only numbers. Other text, such as `N/A`, is then an error."""
        values = set(map(normalize_boolean, self.values[column]))
        numbers = {value for value in values if any(map(str.isdigit, value))}
        return values in _BINARY_LABELS or (
            numbers == {"0", "1"} and not self.options.get("tag_column")
        )

    def _name_classes(self, columns: Sequence[int]) -> dict[int, str]:
        _check_class_names([self.names[column] for column in columns])
        return {column: self.names[column] for column in columns}

    def _list_unexplained(self) -> list[int]:
        return [i for i in self.unassigned if self.values[i] and not self._is_metadata(i)]

    def _is_boolean(self, column: int) -> bool:
        values = set(map(normalize_boolean, self.values[column]))
        return bool(values) and values <= TRUE_VALUES | FALSE_VALUES

    def _is_index(self, column: int) -> bool:
        return self.keys[column] in _INDEX_COLUMNS or self.names[column] in ("", "#")

    def _is_metadata(self, column: int) -> bool:
        name = self.names[column]
        return self.keys[column] in _METADATA_COLUMNS or bool(_METADATA_SUFFIX.search(name))

    def _format_names(self, columns: Sequence[int]) -> str:
        return format_items([repr(self.names[column]) for column in columns], 30)


def _sample_values(table: Table) -> list[set[str]]:
    """Collect the distinct non-empty values of each column, up to about `_MAX_SAMPLED_VALUES`."""
    values: list[set[str]] = [set() for _ in table.header.cells]
    rows = table.iter_body()
    while batch := [row.cells for row in islice(rows, 1000)]:
        for column_values, cells in zip(values, zip(*batch)):
            if len(column_values) <= _MAX_SAMPLED_VALUES:
                column_values.update(cells)
    return [column_values - {""} for column_values in values]


def _check_class_names(names: Sequence[str]) -> None:
    if not names:
        raise InputError(
            "there is no 'tags' column and no 0/1 column for a class; select the column of tags "
            "with `tag_column`"
        )
    name_counts = Counter(map(casefold_name, names))
    if duplicate_names := [name for name, count in name_counts.items() if count > 1]:
        raise InputError(f"the class {duplicate_names[0]!r} has several columns; keep only one")
