"""Conversion of image IDs and class names to safe, unique file names."""

import os
import re
import unicodedata
from pathlib import Path

from mmwsl.structures.record import Record
from mmwsl.utils.text import casefold_name

_MAX_COMPONENT_BYTES = 200  # File systems allow 255 bytes per path component.
# A leading dot in a component, a control character, a character that Windows reserves, or a
# surrogate.
_UNSAFE_CHARS = re.compile(r'^\.|(?<=/)\.|[\x00-\x1f\\:*?"<>|\ud800-\udfff]')


class UniqueStemAllocator:
    """Allocates relative paths without a suffix that are unique on case-insensitive file systems.

    Args:
        flat: Whether to replace everything except letters, digits, `-` and `_`. Use it for the
            image lists of other tools, which split on spaces and dots and allow no directories.
    """

    def __init__(self, flat: bool = False) -> None:
        self._flat = flat
        self._allocated: set[str] = set()
        self._last_numbers: dict[str, int] = {}

    def __call__(self, name: str) -> str:
        """Allocate a new stem.

        Args:
            name: An image ID or a class name. `/` separates directories unless `flat` is set.

        Returns:
            A relative POSIX path with `_` for each unsafe character. On a collision with a
                previous stem, it ends in `-2`, `-3` and so on.
        """
        if self._flat:
            components = [re.sub(r"[^\w-]", "_", unicodedata.normalize("NFC", name))]
        else:
            name = _UNSAFE_CHARS.sub("_", name)
            # The directory of `a.png/b` would collide with the mask file of `a`.
            name = re.sub(r"(?i)\.(png|jpg)/", r"_\1/", name)
            components = name.strip("/").split("/")
        stem = base_stem = "/".join(
            component.encode()[-_MAX_COMPONENT_BYTES:].decode(errors="ignore") or "_"
            for component in components
        )
        while casefold_name(stem) in self._allocated:
            self._last_numbers[base_stem] = self._last_numbers.get(base_stem, 1) + 1
            stem = f"{base_stem}-{self._last_numbers[base_stem]}"
        self._allocated.add(casefold_name(stem))
        return stem


def get_relative_file_name(record: Record) -> str:
    """Derive an image's path relative to its dataset from its ID.

    Args:
        record: The image.

    Returns:
        The relative POSIX path, or the base name if the ID is not a suffix of the image's path.
    """
    path = Path(record.path)
    for name in (record.id + path.suffix, record.id):
        if f"/{path.as_posix()}".endswith(f"/{name}"):
            return name
    return path.name


def is_outside_dataset(record: Record) -> bool:
    """Check whether an image's ID spells its absolute path, as it does outside the dataset.

    Args:
        record: The image.

    Returns:
        True if the ID is relative to the file system's root.
    """
    path = Path(os.path.abspath(record.path))
    return Path(path.anchor, record.id) in (path, path.with_suffix(""))
