"""The snapshot format: a COCO file, without boxes, that lists a run's images and their tags."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmwsl.structures.record import Instance, Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import write_json

MAX_WORKING_SIDE = 1280  # Larger images are downscaled to this long side before a model sees them.


@dataclass(frozen=True)
class SnapshotImage:
    """An image, and the file that a model reads for it.

    Args:
        record: The image's id, original path and tags.
        working_path: The original file, or a copy with a long side of `MAX_WORKING_SIDE`.
        size: The (width, height) of the original in pixels, if known.
        digest: The hash of the original file's bytes when the run was fitted, if known.
        pixel_digest: The hash of the decoded and downscaled pixels, if known.
    """

    record: Record
    working_path: Path
    size: tuple[int, int] | None = None
    digest: str | None = None
    pixel_digest: str | None = None

    @property
    def is_downscaled(self) -> bool:
        """Whether `working_path` is a downscaled copy of the original."""
        return self.size is not None and max(self.size) > MAX_WORKING_SIDE


def get_distinct_tags(record: Record) -> list[tuple[str, bool]]:
    """List the distinct tags of an image.

    Args:
        record: The image's record.

    Returns:
        Sorted (class name, difficult flag) pairs.
    """
    return sorted({(instance.name, instance.difficult) for instance in record.instances or ()})


def write_snapshot(path: Path, images: Sequence[SnapshotImage], classes: Sequence[str]) -> None:
    """Write a snapshot file.

    Args:
        path: The file to write. Downscaled copies must be under its directory. Their paths are
            stored relative to it, so that the run can be moved.
        images: The images, with their sizes and digests.
        classes: The class names in label order. Category ids start at 1.
    """
    category_ids = {name: index for index, name in enumerate(classes, 1)}
    categories = [dict(id=index, name=name) for name, index in category_ids.items()]
    annotations = [
        dict(image_id=image.record.id, category_id=category_ids[name], iscrowd=int(difficult))
        for image in images
        for name, difficult in get_distinct_tags(image.record)
    ]
    entries = [_build_image_entry(image, path.parent) for image in images]
    write_json(path, dict(images=entries, categories=categories, annotations=annotations))


def read_snapshot(path: Path) -> list[SnapshotImage]:
    """Read a snapshot file.

    Args:
        path: A file that `write_snapshot` wrote.

    Returns:
        The images, in their stored order.

    Raises:
        InputError: If the file is damaged.
    """
    try:
        return _parse_snapshot(json.loads(path.read_bytes()), path.parent)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged. Delete it, and run the same `mmwsl fit` again to rewrite it; the "
            "trained weights are kept"
        ) from error


def _parse_snapshot(content: dict, directory: Path) -> list[SnapshotImage]:
    class_names = {category["id"]: category["name"] for category in content["categories"]}
    instances: dict[str, list[Instance]] = {entry["id"]: [] for entry in content["images"]}
    for annotation in content["annotations"]:
        name, difficult = class_names[annotation["category_id"]], bool(annotation["iscrowd"])
        instances[annotation["image_id"]].append(Instance(name, None, difficult))
    return [
        SnapshotImage(
            Record(entry["id"], Path(entry["original"]), tuple(instances[entry["id"]])),
            directory / entry["file_name"],
            (int(entry["width"]), int(entry["height"])),
            entry["digest"],
            entry.get("pixel_digest"),
        )
        for entry in content["images"]
    ]


def _build_image_entry(image: SnapshotImage, directory: Path) -> dict:
    assert image.size is not None
    file_name = original = str(image.record.path.absolute())
    if image.is_downscaled and image.working_path != image.record.path:
        file_name = image.working_path.relative_to(directory).as_posix()
    return dict(
        id=image.record.id,
        file_name=file_name,
        original=original,
        digest=image.digest,
        pixel_digest=image.pixel_digest,
        width=image.size[0],
        height=image.size[1],
    )
