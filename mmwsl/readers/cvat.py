"""Reader for the XML file of CVAT's "CVAT for images" export."""

import math
from pathlib import Path
from xml.etree import ElementTree

from mmwsl.readers.options import ReaderOptions, list_column_names
from mmwsl.readers.splits import check_no_split, select_split
from mmwsl.readers.tables.image_resolver import ImageResolver
from mmwsl.readers.tagged_data import TaggedData
from mmwsl.readers.text_files import read_xml
from mmwsl.structures.record import Box, Instance, Record
from mmwsl.utils.errors import InputError


def read_cvat(
    file: Path, image_directory: Path, split: str | None, options: ReaderOptions
) -> TaggedData:
    """Read the tags and shapes of a CVAT export. The label of a shape is also a tag.

    Args:
        file: The export's `annotations.xml`.
        image_directory: The directory in which the image names are resolved.
        split: A subset of a project. The default is the only subset, otherwise `train`.
        options: The reader options. `tag_column` and `ignore_columns` name attributes of tags.

    Returns:
        The dataset. An image without annotations is a negative.

    Raises:
        InputError: If the file is malformed or a video export, or has unexplained tag attributes.
    """
    root = read_xml(file, options.get("encoding"))
    if root.tag != "annotations":
        raise InputError(f"{file} is not a CVAT export: its root element is <{root.tag}>")
    if root.find("track") is not None or not (images := root.findall("image")):
        raise InputError(f"{file} has tracks or lists no images; export it as 'CVAT for images'")
    subsets = {image.get("subset", "") for image in images}
    if any(subsets):
        split = select_split(subsets, split, file)
    else:
        check_no_split(split, file)

    resolver = ImageResolver(image_directory, split)
    records: dict[str, Record] = {}
    for image in images:
        if image.get("subset", "") != (split or ""):
            continue
        name = image.get("name", "").strip()
        try:
            if not name:
                raise InputError("the name is missing")
            # A project's export has one directory per subset.
            subset_name = f"images/{split}/{name}"
            is_in_subset = split and (image_directory / subset_name).is_file()
            image_id = resolver.resolve_name(subset_name if is_in_subset else name)
            instances = tuple(item for shape in image for item in _parse_instances(shape, options))
            record = Record(image_id, resolver.get_path(image_id), instances)
            if records.setdefault(image_id, record) != record:
                raise InputError("the image is listed twice, with different annotations")
        except InputError as error:
            raise InputError(f"{file}, image {name or image.get('id')!r}: {error}") from None
    declared = [label.findtext("name", "") for label in root.iterfind("meta//labels/label")]
    return TaggedData(
        list(records.values()),
        "cvat",
        file,
        image_directory if len(subsets) == 1 else None,
        [] if options.get("tag_column") else list(filter(None, declared)),
        split,
    )


def _parse_instances(element: ElementTree.Element, options: ReaderOptions) -> list[Instance]:
    if not (label := element.get("label", "").strip()):
        raise InputError(f"a <{element.tag}> has no label")
    if element.tag != "tag":
        return [Instance(label, _parse_box(element))]
    tag_attributes = list_column_names(options.get("tag_column"))
    known_attributes = tag_attributes + list_column_names(options.get("ignore_columns"))
    values = {item.get("name"): (item.text or "").strip() for item in element.findall("attribute")}
    for name, value in values.items():
        if value and name not in known_attributes:
            raise InputError(
                f"the attribute {name!r} could change the meaning of the tag {label!r}. Specify it "
                "with `tag_column` if its value is the class, or otherwise with `ignore_columns`"
            )
    names = [values[name] for name in tag_attributes if values.get(name)]
    return [Instance(name) for name in names or [label]]


def _parse_box(element: ElementTree.Element) -> Box | None:
    """Return the continuous xyxy box of an unrotated `<box>`, or None for any other shape."""
    try:
        x1, y1, x2, y2 = (float(element.get(key, "")) for key in ("xtl", "ytl", "xbr", "ybr"))
        is_valid = not float(element.get("rotation", 0)) and math.isfinite(x1 + y1 + x2 + y2)
    except ValueError:
        return None
    return (x1, y1, x2, y2) if is_valid and x1 < x2 and y1 < y2 else None
