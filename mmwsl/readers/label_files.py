"""Search for the files in a dataset's directory that may contain its labels."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mmwsl.images.discovery import is_ignored_directory
from mmwsl.readers.splits import find_file_split

_TABLE_SUFFIXES = (".csv", ".tsv")
_TEXT_SUFFIXES = (*_TABLE_SUFFIXES, ".txt", ".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml")
_BINARY_SUFFIXES = (
    ".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".parquet", ".feather", ".mat", ".pkl", ".sqlite",
)  # fmt: skip
# Documentation, checksums, Office's lock files, and the other files of Kaggle and COCO.
_IRRELEVANT_NAME = re.compile(
    r"~|readme|licen[cs]e|credits|attribution|(md5|sha\d+|check)sum|sample.?submission"
    r"|(captions|person_keypoints|panoptic|stuff|image_info)_(train|val|test|unlabeled)",
    re.IGNORECASE,
)
_LABEL_NAME = re.compile("label|annot|tags|truth", re.IGNORECASE)
_TOKEN = re.compile(r"[\w.-]+")
_MAX_SEARCHED_BYTES = 10**6


def find_label_files(root: Path, image_paths: Sequence[Path]) -> list[Path]:
    """Find the files that could be labels for the images of a directory.

    A text file is irrelevant if neither its name nor its content refers to labels or to an image.

    Args:
        root: The directory to search, with its subdirectories.
        image_paths: The images under `root`.

    Returns:
        The sorted paths.
    """
    stems = {path.stem.lower() for path in image_paths}
    suffixes = {path.suffix.lower() for path in image_paths} - {""}
    # A short stem such as `1` occurs in any text, so it identifies an image only in a table.
    long_stems = {stem for stem in stems if len(stem) > 4}
    table_stems = stems | {stem.lstrip("0") for stem in stems}

    def is_label_file(path: Path) -> bool:
        suffix, stem = path.suffix.lower(), path.stem.lower()
        if suffix not in _TEXT_SUFFIXES + _BINARY_SUFFIXES or _IRRELEVANT_NAME.match(stem):
            return False
        if suffix in _BINARY_SUFFIXES or stem in stems:
            return True
        has_label_name = _LABEL_NAME.search(stem) or find_file_split(Path(path.name))
        # A labels.txt is usually a list of class names, and a train.yaml a configuration.
        if has_label_name and suffix not in (".txt", ".yaml", ".yml"):
            return True
        is_table = has_label_name or suffix in _TABLE_SUFFIXES
        return _may_mention_image(path, table_stems if is_table else long_stems, suffixes)

    return sorted(filter(is_label_file, _iter_files(root)))


def _iter_files(root: Path) -> Iterator[Path]:
    for parent, subdirectories, names in os.walk(root, followlinks=True):
        subdirectories[:] = [
            name for name in subdirectories if not is_ignored_directory(Path(parent, name))
        ]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _may_mention_image(path: Path, stems: set[str], suffixes: set[str]) -> bool:
    """Return False only if the whole file was searched, and has no image's stem or suffix."""
    try:
        if path.stat().st_size > _MAX_SEARCHED_BYTES:
            return True
        content = path.read_bytes()
    except OSError:
        return True
    text = content.replace(b"\0", b"").decode(errors="replace").lower()  # UTF-16 has NUL bytes.
    return any(suffix in text for suffix in suffixes) or not stems.isdisjoint(_TOKEN.findall(text))
