"""Recursive search for image files."""

import mimetypes
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from mmwsl.images.formats import IMAGE_SUFFIXES, UNSUPPORTED_SUFFIXES
from mmwsl.utils.constants import OUTPUT_MARK
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import escape_control_chars, format_items

# `find_images` returns `<directory>/*` for the unknown contents of an unreadable directory.
UNKNOWN_CONTENTS = "*"

# Thumbnails, deleted files, snapshots and metadata of NAS devices and operating systems.
_SYSTEM_DIRECTORIES = frozenset(
    (
        *("@eadir", "#recycle", "#snapshot", "@tmp", "@sharebin", "@sharesnap"),  # Synology
        *("@recycle", "@recently-snapshot", "@transcode", "@__thumb"),  # QNAP
        *("~snapshot", "~snapsht"),  # NetApp
        *("$recycle.bin", "system volume information", "found.000"),  # Windows
        *("__macosx", "network trash folder", "temporary items"),  # macOS
        *("lost+found", "lost.dir", "__pycache__"),
    )
)


def find_images(directory: str | Path) -> list[Path]:
    """Find the image files in a directory and its subdirectories.

    Symbolic links are followed unless they form a cycle. Hidden files and the directories of
    `is_ignored_directory` are skipped. Images in unsupported formats, such as HEIC or camera RAW,
    are skipped with a warning.

    Args:
        directory: The directory to search.

    Returns:
        The sorted paths of the files that have one of `IMAGE_SUFFIXES`, including broken symbolic
        links. A subdirectory that cannot be listed is returned as `<subdirectory>/*`. For both,
        `read_image` raises an error that names the cause.

    Raises:
        InputError: If `directory` does not exist or cannot be listed.
    """
    paths = sorted(_walk_files(Path(directory)))
    if unsupported := [path for path in paths if path.suffix.lower() in UNSUPPORTED_SUFFIXES]:
        message = (
            f"skipped {len(unsupported)} images in unsupported formats; convert them to JPEG or "
            f"PNG: {format_items(unsupported, 3)}"
        )
        warnings.warn(escape_control_chars(message), stacklevel=2)
    return [
        path
        for path in paths
        if path.suffix.lower() in IMAGE_SUFFIXES or path.name == UNKNOWN_CONTENTS
    ]


def find_unsupported_images(directory: str | Path) -> list[Path]:
    """Find the image files that `find_images` skips because of their format.

    Args:
        directory: The directory to search.

    Returns:
        The sorted paths.

    Raises:
        InputError: If `directory` does not exist or cannot be listed.
    """
    paths = _walk_files(Path(directory))
    return sorted(path for path in paths if path.suffix.lower() in UNSUPPORTED_SUFFIXES)


def is_ignored_directory(directory: Path) -> bool:
    """Check whether a subdirectory is never part of a dataset.

    Args:
        directory: The subdirectory.

    Returns:
        True for a hidden directory, a NAS or system directory such as `@eaDir`, an output
        directory of mmwsl, and a symbolic link to one of its own ancestors.
    """
    if directory.name.startswith(".") or directory.name.lower() in _SYSTEM_DIRECTORIES:
        return True
    is_cycle = os.path.islink(directory) and any(
        ancestor.resolve().is_relative_to(os.path.realpath(directory))
        for ancestor in directory.parents
    )
    return is_cycle or os.path.exists(directory / OUTPUT_MARK)


def _walk_files(root: Path) -> Iterator[Path]:
    """Yield the files that are not hidden, and `<directory>/*` for each unreadable directory."""
    if not root.is_dir():
        raise InputError(f"the directory {root} does not exist")
    errors: list[OSError] = []
    for parent, subdirectories, names in os.walk(root, onerror=errors.append, followlinks=True):
        subdirectories[:] = [n for n in subdirectories if not is_ignored_directory(Path(parent, n))]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if os.path.exists(path):
                if os.path.isfile(path):
                    yield path
            elif path.suffix.lower() in IMAGE_SUFFIXES or mimetypes.guess_type(path)[0]:
                yield path
            elif not is_ignored_directory(path):  # A broken link, possibly to a directory.
                yield path / UNKNOWN_CONTENTS
    for error in errors:
        if Path(error.filename) == root:
            raise InputError(f"the directory {root} cannot be read: {error.strerror}") from error
        yield Path(error.filename, UNKNOWN_CONTENTS)
