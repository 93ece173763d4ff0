"""Reader for the PASCAL VOC directory layout."""

import math
import os
from pathlib import Path
from xml.etree import ElementTree

from mmwsl.images import find_images
from mmwsl.images.formats import IMAGE_SUFFIXES
from mmwsl.readers.text_files import read_text, read_xml
from mmwsl.structures.record import Box, Instance, Record
from mmwsl.utils.constants import OUTPUT_MARK
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

VOC_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip


def read_voc(
    directory: str | Path,
    split: str | None,
    allow_missing: bool = False,
    allow_unlabeled: bool = False,
    encoding: str | None = None,
) -> list[Record]:
    """Read one split of a VOC directory.

    Either every image of the split has an annotation file, or none has and the split is unlabeled.

    Args:
        directory: A VOC directory, such as `VOCdevkit/VOC2007`.
        split: A split file under `ImageSets`, such as `Segmentation/val`. A name without a
            directory refers to `Main`. None selects all annotated images.
        allow_missing: Whether to return records for missing images instead of raising an error.
        allow_unlabeled: Whether to read a split as unlabeled if only some of its images have an
            annotation file, as in VOC 2012's test set, instead of raising an error.
        encoding: The encoding of the files, if it is not UTF-8 and they do not declare it.

    Returns:
        One record per distinct image id, in the order of the split file.

    Raises:
        InputError: If the directory, the split file, an image or a subset of the annotation files
            is missing, or if a file is malformed.
    """
    directory = Path(directory)
    if not directory.is_dir():
        raise InputError(f"the VOC directory {directory} does not exist")
    if split is None:
        image_ids = _list_annotated_ids(directory)
    else:
        image_ids = _read_split_ids(directory / "ImageSets", split, encoding)

    image_directory = directory / "JPEGImages"
    image_paths = {
        path.relative_to(image_directory).with_suffix("").as_posix(): path
        for path in find_images(image_directory)
    }
    missing_ids = [image_id for image_id in image_ids if image_id not in image_paths]
    if missing_ids and not allow_missing:
        raise InputError(
            f"{image_directory} lacks images of the split {split}: {format_items(missing_ids)}"
        )
    image_paths |= {image_id: image_directory / f"{image_id}.jpg" for image_id in missing_ids}

    xml_paths = {image_id: directory / "Annotations" / f"{image_id}.xml" for image_id in image_ids}
    missing_files = [path.name for path in xml_paths.values() if not path.is_file()]
    if len(missing_files) == len(image_ids) or (missing_files and allow_unlabeled):
        return [Record(image_id, image_paths[image_id], None) for image_id in image_ids]
    if missing_files:
        raise InputError(
            f"{directory}/Annotations lacks files of the split {split}: "
            f"{format_items(missing_files)}"
        )
    return [
        Record(image_id, image_paths[image_id], read_annotation(xml_paths[image_id], encoding))
        for image_id in image_ids
    ]


def find_voc_directory(data: Path) -> Path | None:
    """Find the VOC directory at or directly under a path.

    Args:
        data: A possible VOC directory, or its parent, such as `VOCdevkit`.

    Returns:
        `data` if it is a VOC directory, otherwise its only VOC subdirectory, otherwise None.
        Subdirectories that mmwsl exported are skipped.

    Raises:
        InputError: If `data` contains several VOC directories.
    """
    if _is_voc_directory(data):
        return data
    matches = sorted(
        path
        for path in data.glob("*")
        if _is_voc_directory(path) and not (path / OUTPUT_MARK).exists()
    )
    if len(matches) > 1:
        raise InputError(
            f"{data} contains several VOC directories; pass one of {format_items(matches)}"
        )
    return matches[0] if matches else None


def find_default_split(directory: Path) -> str | None:
    """Find the default training split of a VOC directory.

    Args:
        directory: A VOC directory.

    Returns:
        The first existing split of `Main/trainval`, `Main/train`, `Segmentation/trainval` and
        `Segmentation/train`, or None if the directory has no split files.

    Raises:
        InputError: If the directory has only other splits.
    """
    if not (split_files := sorted(directory.glob("ImageSets/*/*.txt"))):
        return None
    for split in ("Main/trainval", "Main/train", "Segmentation/trainval", "Segmentation/train"):
        if directory / "ImageSets" / f"{split}.txt" in split_files:
            return split
    raise InputError(
        f"{directory} has no trainval or train split; select one with `split`: "
        f"{format_items(_list_splits(directory / 'ImageSets'))}"
    )


def read_annotation(file: Path, encoding: str | None = None) -> tuple[Instance, ...]:
    """Read the objects of one VOC annotation file.

    Args:
        file: The XML file. An `<object>` element requires only a `<name>`.
        encoding: As for `read_xml`.

    Returns:
        The instances in file order, with boxes in continuous xyxy coordinates.

    Raises:
        InputError: If the file is not a valid VOC annotation.
    """
    root = read_xml(file, encoding)
    if root.tag != "annotation":
        raise InputError(f"{file} is not a VOC annotation: its root element is <{root.tag}>")
    instances = []
    for element in root.findall("object"):
        if not (name := element.findtext("name", "").strip()):
            raise InputError(f"{file} has an object without a name")
        is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        instances.append(Instance(name, _parse_box(element), is_difficult))
    return tuple(instances)


def _parse_box(element: ElementTree.Element) -> Box | None:
    """Convert a one-based inclusive box to continuous xyxy, or None if missing or malformed."""
    try:
        x1, y1, x2, y2 = (
            float(element.findtext(f"bndbox/{coordinate}", ""))
            for coordinate in ("xmin", "ymin", "xmax", "ymax")
        )
    except ValueError:
        return None
    return (x1 - 1, y1 - 1, x2, y2) if math.isfinite(x1 + y1 + x2 + y2) else None


def _is_voc_directory(directory: Path) -> bool:
    return os.path.isdir(directory / "ImageSets") or all(
        os.path.isdir(directory / name) for name in ("Annotations", "JPEGImages")
    )


def _list_annotated_ids(directory: Path) -> list[str]:
    annotation_directory = directory / "Annotations"
    xml_paths = sorted(annotation_directory.rglob("[!.]*.xml"))
    if not xml_paths:
        raise InputError(f"{annotation_directory} contains no XML files")
    return [path.relative_to(annotation_directory).with_suffix("").as_posix() for path in xml_paths]


def _list_splits(image_sets_directory: Path) -> list[str]:
    """List the splits for an error message, omitting the many per-class files such as cat_train."""
    return [
        f"{path.parent.name}/{path.stem}"
        for path in sorted(image_sets_directory.glob("*/*.txt"))
        if path.stem.rpartition("_")[0] not in VOC_CLASSES
    ]


def _read_split_ids(image_sets_directory: Path, split: str, encoding: str | None) -> list[str]:
    """Read the distinct image ids of a split file, in file order."""
    split_name = split.removesuffix(".txt")
    if "/" not in split_name:
        split_name = f"Main/{split_name}"
    file = image_sets_directory / f"{split_name}.txt"
    if not file.is_file():
        splits = _list_splits(image_sets_directory)
        raise InputError(
            f"the split file {file} does not exist; found: {format_items(splits) or 'none'}"
        )
    lines = read_text(file, encoding).split("\n")
    if not (image_ids := [_parse_image_id(line.strip()) for line in lines if line.strip()]):
        raise InputError(f"the split file {file} lists no images")
    return list(dict.fromkeys(image_ids))


def _parse_image_id(line: str) -> str:
    """Parse a line that is an id, a file name, or an image path and a mask path, as in SBD."""
    if "JPEGImages/" in line:
        line = line.partition("JPEGImages/")[2].split()[0]
    stem, dot, suffix = line.rpartition(".")
    return stem if f"{dot}{suffix}".lower() in IMAGE_SUFFIXES else line
