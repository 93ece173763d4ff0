"""Matching of the image IDs in an external proposal file to dataset records."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from mmwsl.images.discovery import IMAGE_SUFFIXES
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items


def match_ids(
    ids: Sequence[str | int], records: Sequence[Record], paths_only: bool = False
) -> list[int]:
    """Find the external ID of each record.

    Args:
        ids: The external IDs. Each is a number, a record's ID, or the trailing components of an
            image's path, with or without its suffix. IDs that match no record are ignored.
        records: The images to match.
        paths_only: Whether to compare `ids` with paths only, and not with the records' IDs.

    Returns:
        For each record, its index in `ids`.

    Raises:
        InputError: If a record matches no ID or several IDs, or two records match the same ID.
    """
    indices_by_id, entries_by_stem = defaultdict(list), defaultdict(list)
    for index, external_id in enumerate(ids):
        indices_by_id[external_id].append(index)
        if isinstance(external_id, str):
            parts, suffix = _split_path(external_id)
            entries_by_stem[parts[-1]].append((index, parts, suffix))

    records_by_index: dict[int, Record] = {}
    unmatched_paths = []
    for record in records:
        matches: list[int] = []
        if not paths_only:
            matches = indices_by_id.get(record.id) or indices_by_id.get(
                _convert_to_detectron_id(record.id), []
            )
        matches = matches or _match_by_path(record, entries_by_stem.get(record.path.stem, []))
        if not matches:
            unmatched_paths.append(record.path)
            continue
        if len(matches) > 1:
            matched_ids = format_items([ids[index] for index in matches])
            raise InputError(f"several entries match {record.path}: {matched_ids}")
        first_record = records_by_index.setdefault(matches[0], record)
        if first_record is not record:
            raise InputError(
                f"the ID {ids[matches[0]]!r} matches both {first_record.path} and {record.path}"
            )
    if unmatched_paths:
        raise InputError(
            f"no boxes for {len(unmatched_paths)} of the {len(records)} images: "
            f"{format_items(unmatched_paths)}. It contains {format_items(ids, 3) or 'no entries'}"
        )
    return list(records_by_index)


def _match_by_path(record: Record, entries: list[tuple[int, tuple[str, ...], str]]) -> list[int]:
    """Return the indices of the (index, parts, suffix) entries that best match the path's end."""
    record_parts, record_suffix = _split_path(record.path.absolute().as_posix())
    indices_by_priority = defaultdict(list)
    for index, parts, suffix in entries:
        is_equal = [a == b for a, b in zip(parts[::-1], record_parts[::-1])]
        common_count = [*is_equal, False].index(False)
        # The parent directory must match, as train/1.jpg is not val/1.jpg. Its ancestors may
        # differ, because the dataset may have been moved.
        if not suffix or (suffix == record_suffix and common_count >= min(len(parts), 2)):
            priority = common_count, common_count == len(parts), bool(suffix)
            indices_by_priority[priority].append(index)
    return indices_by_priority[max(indices_by_priority)] if indices_by_priority else []


def _split_path(text: str) -> tuple[tuple[str, ...], str]:
    """Return a path's components without any image suffix, and that suffix in lowercase."""
    path = PurePosixPath(text.replace("\\", "/"))
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return (*path.parent.parts, path.stem), path.suffix.lower()
    return path.parts or ("",), ""


def _convert_to_detectron_id(image_id: str) -> int | str:
    """Convert 000005, 2008_000001 or COCO_val2014_000000000042 to an integer; keep other IDs."""
    match = re.fullmatch(r"(?:.*/)?(?:COCO_\w+_)?(\d+(?:_\d+)?)", image_id)
    return int(match[1].replace("_", "")) if match else image_id
