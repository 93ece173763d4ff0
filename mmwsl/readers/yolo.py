"""Reader for YOLO datasets: one text file of class indices and normalized boxes per image."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from mmwsl.images import find_images
from mmwsl.images.formats import PILLOW_FORMATS
from mmwsl.readers.class_files import YAML_SUFFIXES, read_class_file, read_yaml
from mmwsl.readers.options import ReaderOptions
from mmwsl.readers.splits import (
    check_no_split,
    find_directory_split,
    parse_split_name,
    select_split,
)
from mmwsl.readers.tagged_data import TaggedData
from mmwsl.readers.text_files import read_text
from mmwsl.structures.record import Box, Instance, Record, make_image_id
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

_CLASS_FILE_NAMES = ("classes.txt", "_darknet.labels")


def find_yolo_class_file(
    root: Path, image_paths: Sequence[Path], options: ReaderOptions
) -> Path | None:
    """Recognize a YOLO directory, and find the file that names its classes.

    Args:
        root: A directory.
        image_paths: The images under `root`.
        options: The reader options.

    Returns:
        The YAML file with `names`, otherwise the option `classes`, otherwise a `classes.txt` or
        `.names` file. None if `root` is not a YOLO directory.

    Raises:
        InputError: If there are several such files, or a `labels` directory but none.
    """
    label_paths = [path for image in image_paths if (path := _find_label_file(image))]
    if not label_paths:
        return None
    encoding = options.get("encoding")
    files = [
        path
        for path in sorted(root.glob("[!.]*"))
        if path.suffix.lower() in YAML_SUFFIXES and "names" in (read_yaml(path, encoding) or ())
    ]
    if len(files) > 1:
        raise InputError(
            f"{root} has several YOLO files ({format_items(files)}); select one with `tags`"
        )
    if class_file := (files[0] if files else options.get("classes")):
        return Path(class_file)
    files = [
        path
        for directory in sorted({root, root / "labels", *(path.parent for path in label_paths)})
        for path in sorted(directory.glob("[!.]*"))
        if path.name.lower() in _CLASS_FILE_NAMES or path.suffix == ".names"
    ]
    if len({tuple(read_class_file(path, encoding).values()) for path in files}) > 1:
        raise InputError(f"{format_items(files)} list different classes; select one with `classes`")
    if not files and label_paths[0].parent not in {path.parent for path in image_paths}:
        raise InputError(
            f"{root} has YOLO labels, such as {label_paths[0]}, but no data.yaml or classes.txt. "
            "Specify the file of class names with `classes`"
        )
    return files[0] if files else None


def read_yolo(root: Path, source: Path, split: str | None, options: ReaderOptions) -> TaggedData:
    """Read one split of a YOLO dataset. An image without a label file is a negative.

    Args:
        root: The dataset's directory.
        source: A `data.yaml`, or a file of class names.
        split: A key of `data.yaml`, or the name of a split's directory. The default is `train`.
        options: The reader options. `classes` replaces the names in `source`.

    Returns:
        The dataset. A label file without an image gives a record whose path does not exist.

    Raises:
        InputError: If the split does not exist, or a file is malformed.
    """
    encoding = options.get("encoding")
    names = read_class_file(Path(options.get("classes") or source), encoding)
    config = read_yaml(source, encoding) if source.suffix.lower() in YAML_SUFFIXES else {}
    config = config if isinstance(config, dict) else {}
    if splits := [key for key, value in config.items() if value and parse_split_name(key)]:
        split = select_split(splits, split, source)
        image_paths = list(dict.fromkeys(_list_config_images(source, config, split, encoding)))
    else:
        image_paths, split = _list_directory_images(root, split)
        image_paths += _list_missing_images(image_paths, source)
    has_keypoints = "kpt_shape" in config
    records = [
        Record(
            make_image_id(path, root), path, _read_instances(path, names, has_keypoints, encoding)
        )
        for path in image_paths
    ]
    return TaggedData(records, "yolo", source, None, list(names.values()), split)


def _find_label_file(image_path: Path) -> Path | None:
    directories = _list_label_directories(image_path.parent)
    paths = (directory / f"{image_path.stem}.txt" for directory in directories)
    return next(filter(os.path.isfile, paths), None)


def _list_label_directories(image_directory: Path) -> list[Path]:
    """List the path with its last `images` replaced by `labels`, and then the directory itself."""
    parts = image_directory.parts
    indices = [index for index, part in enumerate(parts) if part.lower() == "images"]
    return [
        *(
            Path(*parts[:index], name, *parts[index + 1 :])
            for index in indices[-1:]
            for name in ("labels", "Labels")
        ),
        image_directory,
    ]


def _list_directory_images(root: Path, split: str | None) -> tuple[list[Path], str | None]:
    """List the images of a dataset whose splits, if any, are given by directory names."""
    split_by_path = {
        path: find_directory_split(path.relative_to(root)) for path in find_images(root)
    }
    if not any(split_by_path.values()):
        check_no_split(split, root)
        return list(split_by_path), None
    if unassigned := [path for path, name in split_by_path.items() if not name]:
        raise InputError(
            f"{root} has images outside the directories of its splits: "
            f"{format_items(unassigned, 3)}. Move them, or list the splits in a data.yaml"
        )
    split = select_split(filter(None, split_by_path.values()), split, root)
    return [path for path, name in split_by_path.items() if name == split], split


def _list_config_images(
    file: Path, config: dict[str, Any], split: str, encoding: str | None
) -> Iterator[Path]:
    """Yield the images of a split, which is one or more directories or lists of image paths."""
    base = file.parent / str(config.get("path") or "")
    for entry in config[split] if isinstance(config[split], list) else [config[split]]:
        path = _locate_path(str(entry), file.parent, base)
        if path.is_dir():
            image_paths = find_images(path)
            yield from image_paths + _list_missing_images(image_paths, file)
        elif path.is_file():
            lines = filter(None, map(str.strip, read_text(path, encoding).split("\n")))
            yield from (_locate_path(line, file.parent, path.parent) for line in lines)
        else:
            raise InputError(f"{file}: the images of {split!r}, {entry}, do not exist")


def _locate_path(text: str, root: Path, base: Path) -> Path:
    """Locate a path that may have been written before the dataset was moved to `root`."""
    text = text.replace("\\", "/")
    parts = [part for part in text.split("/") if part not in ("", ".", "..")]
    candidates = [root.joinpath(*parts), base / text]
    for index, part in enumerate(parts[:-1]):
        if parse_split_name(part):  # Without this directory, the path could be another split's.
            break
        candidates.append(root.joinpath(*parts[index + 1 :]))
    return next(filter(os.path.exists, candidates), candidates[0])


def _list_missing_images(image_paths: Sequence[Path], source: Path) -> list[Path]:
    """Return a nonexistent image path for each file in a `labels` directory that has no image."""
    stems = {path.with_suffix("") for path in image_paths}
    missing_paths = {
        image_directory / f"{path.stem}.jpg"
        for image_directory in {path.parent for path in image_paths}
        for label_directory in _list_label_directories(image_directory)[:-1]
        for path in label_directory.glob("[!.]*.txt")
        if path.name.lower() not in (*_CLASS_FILE_NAMES, source.name)
        and image_directory / path.stem not in stems
    }
    return sorted(missing_paths)


def _read_instances(
    image_path: Path, names: dict[str, str], has_keypoints: bool, encoding: str | None
) -> tuple[Instance, ...]:
    if (file := _find_label_file(image_path)) is None:
        return ()
    size = _read_image_size(image_path)
    instances = []
    for line_number, line in enumerate(read_text(file, encoding).split("\n"), 1):
        if not (fields := line.split()):
            continue
        try:
            index, *values = map(float, fields[:5] if has_keypoints else fields)
        except ValueError:
            index, values = -1, []
        is_shape = len(values) >= 4 and len(values) % 2 == 0
        # Exporters leave coordinates slightly outside the image. Pixel coordinates are far outside.
        if not is_shape or not all(-0.5 <= value <= 1.5 for value in values):
            raise InputError(
                f"{file}, line {line_number}: expected a class index and a box or polygon with "
                f"coordinates from 0 to 1, not {line[:80]!r}"
            )
        if (name := names.get(f"{index:g}")) is None:
            raise InputError(
                f"{file}, line {line_number}: the class {fields[0]} is not among the {len(names)} "
                "class names, which are numbered from 0. Specify the right file with `classes`"
            )
        instances.append(Instance(name, _convert_to_box(values, *size) if size else None))
    return tuple(instances)


def _convert_to_box(values: Sequence[float], width: int, height: int) -> Box | None:
    """Convert a normalized (center x, center y, w, h) box or polygon to xyxy pixels."""
    if len(values) == 4:
        x, y, w, h = values
        x1, y1, x2, y2 = x - w / 2, y - h / 2, x + w / 2, y + h / 2
    else:
        x1, y1, x2, y2 = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    return (x1 * width, y1 * height, x2 * width, y2 * height) if x1 < x2 and y1 < y2 else None


def _read_image_size(path: Path) -> tuple[int, int] | None:
    """Read the (width, height) after the EXIF orientation from the header, without decoding."""
    try:
        with Image.open(path, formats=PILLOW_FORMATS) as image:
            exif = image.getexif() if "exif" in image.info else Image.Exif()
            is_transposed = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if is_transposed else image.size
    except Exception:  # Pillow raises many types. The image is reported when it is decoded.
        return None
