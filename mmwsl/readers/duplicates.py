"""Detection of byte-identical images, such as one image copied into two class directories."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from mmwsl.structures.record import Record
from mmwsl.utils.fileio import hash_file


def find_duplicate_images(records: Sequence[Record]) -> list[list[Record]]:
    """Group the records whose image files are byte-identical.

    Args:
        records: The records to compare. Missing and unreadable files are skipped.

    Returns:
        The groups of two or more records.
    """
    records_by_size, records_by_digest = defaultdict(list), defaultdict(list)
    for record in records:
        with suppress(OSError):  # Missing images are reported when the images are validated.
            records_by_size[record.path.stat().st_size].append(record)
    # A file with a unique size has no duplicate, so it is not hashed.
    candidates = [
        record for group in records_by_size.values() if len(group) > 1 for record in group
    ]
    for record in candidates:
        with suppress(OSError):
            records_by_digest[hash_file(record.path)].append(record)
    return [group for group in records_by_digest.values() if len(group) > 1]


def merge_duplicate_tags(records: Sequence[Record]) -> list[Record]:
    """Assign the union of their tags to byte-identical images.

    Otherwise, each duplicate would be a negative example for the tags of the others.

    Args:
        records: The dataset's records.

    Returns:
        The records in the same order. Duplicates are retained.
    """
    replacements: dict[Record, Record] = {}
    for group in find_duplicate_images(records):
        instances = tuple(
            dict.fromkeys(instance for record in group for instance in record.instances or ())
        )
        replacements |= {record: replace(record, instances=instances) for record in group}
    return [replacements.get(record, record) for record in records]
