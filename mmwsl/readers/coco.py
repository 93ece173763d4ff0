"""Reader for the COCO JSON format."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmwsl.readers.tagged_data import TaggedData
from mmwsl.readers.text_files import MAX_ANNOTATION_BYTES, MAX_TABLE_BYTES, read_text
from mmwsl.structures.record import Box, Instance, Record, make_image_id
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items


def read_coco(file: str | Path, image_directory: str | Path | None = None) -> list[Record]:
    """Read the images and annotations of a COCO file.

    An annotation requires only `image_id` and `category_id`. A crowd annotation becomes a
    `difficult` instance. If the file has no `annotations` list, its images are unlabeled.

    Args:
        file: The COCO JSON file.
        image_directory: The directory that the `file_name` values are relative to. By default,
            conventional locations near `file` are searched, such as `../val2017` and `images`.

    Returns:
        One record per image, in file order, with the COCO image id as its id.

    Raises:
        InputError: If the file is missing or malformed, or if an image is missing.
    """
    return read_coco_with_classes(file, image_directory)[0]


def read_coco_with_classes(
    file: str | Path, image_directory: str | Path | None = None
) -> tuple[list[Record], list[str]]:
    """Read the records and category names of a COCO file.

    Args:
        file: The COCO JSON file.
        image_directory: The image directory, as for `read_coco`.

    Returns:
        The records of `read_coco`, and the category names sorted by category id.

    Raises:
        InputError: If the file is missing or malformed, or if an image is missing.
    """
    records, directory, classes = _parse_coco_file(Path(file), image_directory)
    missing_images = [
        make_image_id(record.path, directory) for record in records if not record.path.is_file()
    ]
    if missing_images:
        raise InputError(f"{directory} lacks images of {file}: {format_items(missing_images)}")
    return records, classes


def read_tagged_coco(
    file: Path, image_directory: Path | None, root: Path, encoding: str | None = None
) -> TaggedData:
    """Read a COCO file with paths as ids, merging the entries that refer to the same file.

    Args:
        file: The COCO JSON file.
        image_directory: The image directory, as for `read_coco`.
        root: A directory that is also searched for the images.
        encoding: As for `read_text`.

    Returns:
        The dataset, including the records of missing images.

    Raises:
        InputError: If the file is missing or malformed, or if no image directory is found.
    """
    coco_records, directory, classes = _parse_coco_file(file, image_directory, root, encoding)
    instances_by_path: dict[Path, tuple[Instance, ...]] = {}
    for record in coco_records:
        previous_instances = instances_by_path.get(record.path, ())
        instances_by_path[record.path] = previous_instances + (record.instances or ())
    records = [
        Record(make_image_id(path, directory), path, instances)
        for path, instances in instances_by_path.items()
    ]
    return TaggedData(records, "coco", file, directory, classes)


def _parse_coco_file(
    file: Path,
    image_directory: str | Path | None,
    root: Path | None = None,
    encoding: str | None = None,
) -> tuple[list[Record], Path, list[str]]:
    """Return the records, the image directory, and the category names sorted by category id."""
    with _open_coco_file(file, encoding) as data:
        if not data["images"]:
            raise InputError(f"{file} lists no images")
        image_ids = [_normalize_id(image["id"]) for image in data["images"]]
        if duplicate_ids := [key for key, count in Counter(image_ids).items() if count > 1]:
            raise InputError(f"{file} has duplicate image ids: {format_items(duplicate_ids)}")
        file_names = [image["file_name"].replace("\\", "/") for image in data["images"]]
        is_labeled = data.get("annotations") is not None
        categories = _parse_categories(file, data) if is_labeled or data.get("categories") else {}
        instances = (
            _parse_instances(file, data["annotations"], image_ids, categories) if is_labeled else {}
        )
    # The ids are strings. Sorting by length first orders "9" before "10".
    classes = [categories[key] for key in sorted(categories, key=lambda key: (len(key), key))]

    if image_directory is None:
        directory = _find_image_directory(file, file_names, root or file.parent)
    else:
        directory = Path(image_directory)
    records = [
        Record(image_id, directory / file_name, instances.get(image_id))
        for image_id, file_name in zip(image_ids, file_names)
    ]
    return records, directory, classes


def is_coco_file(file: Path, encoding: str | None = None) -> bool:
    """Distinguish a COCO file from a tag table.

    Args:
        file: An existing annotation file.
        encoding: As for `read_text`.

    Returns:
        True for a JSON file that has COCO's top-level keys or exceeds the size limit for tables.
    """
    if file.suffix.lower() != ".json":
        return False
    if file.stat().st_size > MAX_TABLE_BYTES:
        return True
    text = read_text(file, encoding)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return False  # The table reader reports the syntax error.
    return isinstance(data, dict) and ("categories" in data or {"images", "annotations"} <= {*data})


@contextmanager
def _open_coco_file(file: Path, encoding: str | None) -> Iterator[dict[str, Any]]:
    """Yield the parsed JSON, and convert the block's key and type errors to `InputError`."""
    if not file.is_file():
        raise InputError(f"the COCO file {file} does not exist")
    try:
        data = json.loads(read_text(file, encoding, MAX_ANNOTATION_BYTES))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from error
    if not isinstance(data, dict):
        raise InputError(f"{file} is not a COCO file: it has no 'images' list")
    if "items" in data and "images" not in data:
        raise InputError(f"{file} is in Datumaro's format; export it as 'CVAT for images' or COCO")
    try:
        yield data
    except KeyError as error:
        raise InputError(f"{file} is not a COCO file: the field {error} is missing") from error
    except (TypeError, AttributeError) as error:
        raise InputError(f"{file} is not a COCO file: {error}") from error


def _parse_categories(file: Path, data: dict[str, Any]) -> dict[str, str]:
    """Map each category id to its name."""
    names: dict[str, str] = {}
    for category in data["categories"]:
        category_id, name = _normalize_id(category["id"]), category["name"]
        if name is None or not (name := str(name).strip()):
            raise InputError(f"{file} has no name for the category {category_id}")
        if names.setdefault(category_id, name) != name:
            raise InputError(
                f"{file} assigns the category id {category_id} to {names[category_id]} and to "
                f"{name}"
            )
    return names


def _parse_instances(
    file: Path, annotations: list[dict], image_ids: list[str], categories: dict[str, str]
) -> dict[str, tuple[Instance, ...]]:
    """Map each image id to its instances."""
    instances_by_image: dict[str, list[Instance]] = {image_id: [] for image_id in image_ids}
    for annotation in annotations:
        image_id = _normalize_id(annotation["image_id"])
        category_id = _normalize_id(annotation["category_id"])
        if image_id not in instances_by_image:
            raise InputError(
                f"{file} annotates the image {image_id}, which is not in its 'images' list"
            )
        if category_id not in categories:
            raise InputError(
                f"{file} uses the category {category_id}, which is not in its 'categories' list"
            )
        is_crowd = _normalize_id(annotation.get("iscrowd")).lower() in ("1", "true")
        box = _parse_box(annotation.get("bbox"))
        instances_by_image[image_id].append(Instance(categories[category_id], box, is_crowd))
    return {image_id: tuple(instances) for image_id, instances in instances_by_image.items()}


def _normalize_id(value: Any) -> str:
    """Convert an id to a string, so that 7, 7.0 and "7" are equal."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _parse_box(bbox: Any) -> Box | None:
    """Convert an xywh box to xyxy. Return None if it is missing, empty or malformed."""
    try:
        x, y, width, height = map(float, bbox)
    except (TypeError, ValueError):
        return None
    is_valid = width > 0 and height > 0 and math.isfinite(x + y + width + height)
    return (x, y, x + width, y + height) if is_valid else None


def _find_image_directory(file: Path, file_names: list[str], root: Path) -> Path:
    """Select the conventional directory that contains the largest number of the listed images.

    For `annotations/instances_val2017.json`, the candidates are `val2017`, `images/val2017`,
    `images` and `.`, each relative to `root`, to `annotations` and to its parent.
    """
    split = file.stem.rpartition("_")[2]
    roots = dict.fromkeys((root, file.parent, file.absolute().parent.parent))
    subdirectories = (split, f"images/{split}", "images", "")
    candidates = [base / subdirectory for subdirectory in subdirectories for base in roots]
    if root != file.parent:  # The directory that the user specified has priority.
        candidates.insert(0, root)
    image_counts = {}
    for directory in filter(Path.is_dir, candidates):
        image_counts[directory] = sum((directory / name).is_file() for name in file_names)
        if image_counts[directory] == len(file_names):
            break
    best_directory = max(image_counts, key=image_counts.__getitem__)
    if not image_counts[best_directory]:
        raise InputError(
            f"no directory near {file} contains its images, such as {file_names[0]}; specify the "
            "directory with `images`"
        )
    return best_directory
