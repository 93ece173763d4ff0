"""Layout detection for datasets whose images may be unlabeled."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmwsl.images import find_images
from mmwsl.images.formats import IMAGE_SUFFIXES
from mmwsl.readers.coco import read_coco
from mmwsl.readers.layouts import LABEL_FILE_SUFFIXES
from mmwsl.readers.splits import check_no_split, find_directory_split, select_split
from mmwsl.readers.tagged_dataset import read_tagged_data
from mmwsl.readers.voc import find_voc_directory, read_voc
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError

logger = logging.getLogger(__name__)


def read_dataset(
    data: str | Path, split: str | None = None, images: str | Path | None = None
) -> list[Record]:
    """Read a single image, an image directory, or the images of a dataset.

    Args:
        data: An image file, a directory of images, a label file, or a dataset directory as for
            `read_tagged`. Without `split`, all images of a directory are read.
        split: The split, such as `val` or VOC's `Segmentation/val`. It is required for a VOC
            directory that has `ImageSets`.
        images: The image directory of a label file, if it is not in a conventional location.

    Returns:
        One record per image. `instances` is None for an image without annotations.

    Raises:
        InputError: If the dataset is missing, empty or malformed, or if `split` or `images` does
            not apply to its layout.
    """
    data = Path(data)
    if not data.exists():
        raise InputError(f"{data} does not exist")
    if data.is_file() and data.suffix.lower() in LABEL_FILE_SUFFIXES and data.suffix != ".txt":
        if split is None and _is_json_object(data):
            return read_coco(data, images)
        return _read_labeled_images(data, split, images)
    if images is not None and split is None:
        raise InputError(f"`images` applies only to a label file, and {data} is not one")
    voc_directory = find_voc_directory(data)
    if voc_directory and (voc_directory / "ImageSets").is_dir():
        if split is None:
            raise InputError(
                f"{voc_directory} is a VOC directory: select a split with `split` (such as "
                f"trainval), or pass {voc_directory / 'JPEGImages'} for all of its images"
            )
        return read_voc(voc_directory, split, allow_unlabeled=True)
    if voc_directory and split is None:
        # If there are also images outside the VOC directory, read all images as unlabeled.
        if not all(path.is_relative_to(voc_directory) for path in find_images(data)):
            return _read_image_directory(data)
        annotated_records = {record.path: record for record in read_voc(voc_directory, None)}
        return [
            annotated_records.get(record.path, record)
            for record in _read_image_directory(voc_directory / "JPEGImages")
        ]
    if data.is_dir():
        return _read_image_directory(data) if split is None else _read_split(data, split, images)
    check_no_split(split, data)
    if data.suffix.lower() in IMAGE_SUFFIXES:
        return [Record(data.stem, data, None)]
    raise InputError(f"{data} is not an image, a directory or a label file")


def _is_json_object(file: Path) -> bool:
    """Distinguish a COCO file, which may list only images, from a JSON list of tasks or rows."""
    with file.open("rb") as stream:
        return file.suffix.lower() == ".json" and b"[" not in stream.read(256).partition(b"{")[0]


def _read_split(root: Path, split: str, images: str | Path | None) -> list[Record]:
    """Read a split with its annotations or, if they are missing or unusable, from its directory."""
    try:
        return _read_labeled_images(root, split, images)
    except InputError as error:
        paths_by_split = defaultdict(list)
        for path in find_images(root):
            if name := find_directory_split(path.relative_to(root)):
                paths_by_split[name].append(path)
        if images or not paths_by_split:
            raise
        paths = paths_by_split[select_split(paths_by_split, split, root)]
        logger.info("Reading the images of the split %s without annotations: %s", split, error)
    return _build_records(paths, Path(os.path.commonpath([path.parent for path in paths])))


def _read_labeled_images(data: Path, split: str | None, images: str | Path | None) -> list[Record]:
    """Read a tagged dataset, with the ids that its COCO file or its image directory would give."""
    dataset = read_tagged_data(data, None, split, images)
    if dataset.layout == "coco":
        return read_coco(dataset.source, dataset.image_directory)
    image_ids = _shorten_ids([Path(record.id) for record in dataset.records])
    return [replace(record, id=image_id) for record, image_id in zip(dataset.records, image_ids)]


def _read_image_directory(directory: Path) -> list[Record]:
    if not (paths := find_images(directory)):
        raise InputError(f"{directory} contains no images")
    return _build_records(paths, directory)


def _build_records(paths: Sequence[Path], directory: Path) -> list[Record]:
    """Create unlabeled records whose ids are relative paths."""
    image_ids = _shorten_ids([path.relative_to(directory) for path in paths])
    return [Record(image_id, path, None) for image_id, path in zip(image_ids, paths)]


def _shorten_ids(paths: Sequence[Path]) -> list[str]:
    """Remove the suffix of each path, unless that makes it ambiguous, as for a.jpg and a.png."""
    stems = [path.with_suffix("") for path in paths]
    counts = Counter(stems)
    return [(stem if counts[stem] == 1 else path).as_posix() for path, stem in zip(paths, stems)]
