"""The entry points that read a tagged dataset in any supported layout."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mmwsl.readers.class_files import apply_class_file
from mmwsl.readers.class_names import collect_class_names, unify_class_names
from mmwsl.readers.layouts import read_layout
from mmwsl.readers.options import ReaderOptions
from mmwsl.readers.tagged_data import TaggedData
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name, format_items

if TYPE_CHECKING:
    from typing_extensions import Unpack


def read_tagged(
    data: str | Path,
    tags: str | Path | None = None,
    split: str | None = None,
    images: str | Path | None = None,
    **options: "Unpack[ReaderOptions]",
) -> list[Record]:
    """Read a tag table, class directories, VOC, COCO, YOLO, or a CVAT or Label Studio export.

    A missing image is not an error here: its record has a path that does not exist.

    Args:
        data: A dataset directory, or a label file in or near the directory of its images.
        tags: The label file for the images in `data`, instead of the one that is found there. A
            directory confirms that its subdirectories are the classes.
        split: The split to read. The default is `train`; for VOC, it is `trainval`, otherwise
            `train`, or all annotated images if there are no split files.
        images: The image directory of a label file, if it is not in a conventional location.
        **options: The keyword-only parameters of `ReaderOptions`.

    Returns:
        One record per image. `instances` is never None, and each class has a single spelling.

    Raises:
        InputError: If a path does not exist, the annotations are malformed or ambiguous, no image
            has a tag, or `split` or `images` does not apply to the layout.
    """
    return read_tagged_data(data, tags, split, images, **options).records


def read_tagged_data(
    data: str | Path,
    tags: str | Path | None = None,
    split: str | None = None,
    images: str | Path | None = None,
    **options: "Unpack[ReaderOptions]",
) -> TaggedData:
    """Read a tagged dataset like `read_tagged`, and also describe its layout and source.

    Args:
        data: A dataset directory or a label file.
        tags: The label file for the images in `data`.
        split: The split to read.
        images: The image directory of a label file.
        **options: The keyword-only parameters of `ReaderOptions`.

    Returns:
        The records of `read_tagged`, with the layout and source that they were read from.

    Raises:
        InputError: In the same cases as `read_tagged`.
    """
    if unknown_names := sorted(options.keys() - ReaderOptions.__annotations__.keys()):
        raise TypeError(f"unexpected keyword arguments: {format_items(unknown_names)}")
    class_file = options.get("classes")
    if not isinstance(class_file, str | Path | None):
        raise InputError(f"`classes` must be the path of a file of class names, not {class_file!r}")
    for path in (data, tags, images, class_file):
        if path is not None and not Path(path).exists():
            raise InputError(f"{path} does not exist")
    dataset = read_layout(
        Path(data), Path(tags) if tags else None, split, Path(images) if images else None, options
    )
    if class_file and dataset.layout != "yolo":  # The YOLO reader has applied it.
        dataset = apply_class_file(dataset, Path(class_file), options.get("encoding"))
    records = unify_class_names(dataset.records)
    if not any(record.instances for record in records):
        raise InputError(f"none of the {len(records)} images of {dataset.source} has a tag")
    name_by_key = {casefold_name(name): name for name in collect_class_names(records)}
    for key, name in name_by_key.items():
        if (certain_name := name_by_key.get(key.strip("?*() "), name)) != name:
            raise InputError(
                f"{dataset.source} has both {certain_name!r} and {name!r}, which could be the same "
                "class or an uncertain tag; correct or remove it"
            )
    id_counts = Counter(record.id for record in records)
    if duplicate_ids := [image_id for image_id, count in id_counts.items() if count > 1]:
        raise InputError(
            f"{dataset.source} has different images with the same id: {format_items(duplicate_ids)}"
        )
    return replace(dataset, records=records)
