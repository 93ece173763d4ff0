"""Locating, validating and reading ground-truth masks."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmseg.datasets import LoadAnnotations
from PIL import ExifTags, Image

from mmwsl.datasets.mask_numbering import MaskSummary, infer_numbering
from mmwsl.images import find_images
from mmwsl.structures.record import Record
from mmwsl.utils.constants import IGNORE_INDEX
from mmwsl.utils.errors import InputError
from mmwsl.utils.parallel import map_in_threads
from mmwsl.utils.progress import track_progress
from mmwsl.utils.text import casefold_name, format_items

logger = logging.getLogger(__name__)

_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)  # the EXIF values that swap width and height


def build_mask_fields(
    directory: Path, records: Sequence[Record], classes: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Validate every mask, and build the sample fields from which `LoadAnnotations` loads it.

    Args:
        directory: The directory of the masks, each named after its record's id, as in `<id>.png`.
        records: The images. Their tags determine the class of each pixel value.
        classes: The class names without the background. Class `classes[i]` gets label i + 1.

    Returns:
        The fields of each record that has a mask, by record id.

    Raises:
        InputError: If a mask is damaged, has several channels or another size than its image, or
            if the pixel values and the tags do not correspond.
    """
    mask_paths = _find_mask_paths(directory)
    masked_records = [record for record in records if record.id in mask_paths]
    if not masked_records:
        return {}
    labels = {casefold_name(name): label for label, name in enumerate(classes, 1)}
    summaries = map_in_threads(
        lambda record: _summarize_mask(mask_paths[record.id], record, labels), masked_records
    )
    masks = list(track_progress(summaries, "Checking masks", len(masked_records), delay=2))
    fields = {}
    for record, mask, names in zip(masked_records, masks, infer_numbering(masks, list(labels))):
        label_map = {value: labels.get(names[value], 0) for value in mask.values & names.keys()}
        if max(label_map.values(), default=0) >= IGNORE_INDEX:
            raise InputError(
                f"{mask.path} has a class beyond the first {IGNORE_INDEX - 1}, which is the limit "
                "for evaluating masks"
            )
        fields[record.id] = dict(
            seg_map_path=str(mask.path), seg_fields=[], reduce_zero_label=False, label_map=label_map
        )
    present_classes = set().union(*(_get_present_classes(record, labels) for record in records))
    if unmasked_classes := present_classes.difference(*(mask.tags or () for mask in masks)):
        logger.warning(
            "Mask IoU cannot measure these classes, because none of their images has a mask in "
            "%s: %s",
            directory,
            format_items(sorted(unmasked_classes), 30),
        )
    return fields


def read_gt_mask(fields: dict[str, Any]) -> torch.Tensor:
    """Read one ground-truth mask.

    Args:
        fields: One value of the dict that `build_mask_fields` returns.

    Returns:
        (H, W) int64 labels, with 0 for the background and 255 for ignored pixels.
    """
    return torch.from_numpy(LoadAnnotations()(dict(fields, seg_fields=[]))["gt_seg_map"]).long()


def _find_mask_paths(directory: Path) -> dict[str, Path]:
    """Map image ids to mask files. A `.png` file takes precedence over other formats."""
    paths = find_images(directory) if directory.is_dir() else []
    return {
        path.relative_to(directory).with_suffix("").as_posix(): path
        for path in sorted(paths, key=lambda path: path.suffix == ".png")
    }


def _summarize_mask(path: Path, record: Record, classes: Collection[str]) -> MaskSummary:
    """Decode a mask, and check its channels, size and value range."""
    try:
        with Image.open(path) as mask:
            pixels = np.asarray(mask)
    except Exception as error:  # Pillow's decoders raise many exception types.
        raise InputError(f"the mask {path} is not an image, or is damaged: {error}") from error
    if pixels.ndim > 2:
        raise InputError(f"{path} is a color image; a mask needs one class index per pixel")
    if (image_size := _read_image_size(record.path)) and image_size != mask.size:
        raise InputError(
            f"{path} is {mask.width} x {mask.height} pixels, but its image {record.path.name} is "
            f"{image_size[0]} x {image_size[1]}"
        )
    values = set(np.unique(pixels).tolist())
    if invalid_values := values.difference(range(256)):  # mmseg would truncate them to 8 bits
        raise InputError(
            f"{path} has the value {max(invalid_values)}; only integers from 0 to 255 are valid"
        )
    tags = frozenset(casefold_name(instance.name) for instance in record.instances or ())
    return MaskSummary(
        path,
        frozenset(map(int, values - {0})),
        None if record.instances is None else tags,
        _get_present_classes(record, classes),
    )


def _get_present_classes(record: Record, classes: Collection[str]) -> frozenset[str]:
    """Return the case-folded `classes` that an image has as objects that are not difficult."""
    names = (casefold_name(item.name) for item in record.instances or () if not item.difficult)
    return frozenset(name for name in names if name in classes)


def _read_image_size(path: Path) -> tuple[int, int] | None:
    """Return an image's (width, height) as displayed, or None if its header is unreadable."""
    # The pipeline reports an unreadable image when it loads it.
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as image:
        if image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSING_ORIENTATIONS:
            return image.height, image.width
        return image.size
    return None
