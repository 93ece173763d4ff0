"""The base class of the datasets that yield image-level tags, for detection and segmentation."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.logging import print_log
from PIL import Image

from mmwsl.datasets.gt_boxes import describe_missing_boxes
from mmwsl.datasets.gt_masks import build_mask_fields
from mmwsl.readers import collect_class_names
from mmwsl.readers.class_names import describe_unlearnable_classes
from mmwsl.structures.record import BACKGROUND, Record, convert_to_voc_boxes
from mmwsl.utils.errors import InputError
from mmwsl.utils.palette import build_voc_palette
from mmwsl.utils.text import casefold_name, format_items

PRESENT, ABSENT, IGNORED = 1, 0, -1  # the values of a sample's `tags`


class BaseTagDataset(BaseDataset):
    """A dataset whose samples have image-level tags. A subclass implements `read_records`.

    Each sample has `tags`, an int8 array with one value per class: 1 for present, 0 for absent and
    -1 for ignored. A class that an image has only as "difficult" objects is ignored for that image,
    and an image with no tags is a negative. Ground-truth boxes and masks are loaded only in test
    mode.

    Names are matched to `metainfo['classes']` case-insensitively. Without that list, the classes
    are the sorted names in the annotations.

    Args:
        segmentation: Whether the dataset is for mmseg. If so, `metainfo['classes']` starts with
            the background, which has no tag, and masks are evaluated in place of boxes.
        **kwargs: Passed to mmengine's `BaseDataset`.

    Attributes:
        tag_names: The class names without the background, in the order of `tags`.
        is_labeled: False if, in test mode, the split has no ground truth for the task.
        mask_directory: The directory of the ground-truth masks, `<image id>.png`, if there is one.
    """

    tag_names: tuple[str, ...]
    is_labeled: bool = True
    mask_directory: Path | None = None
    # The mask conventions that mmseg's tools read from a dataset.
    ignore_index = 255
    reduce_zero_label = False

    def __init__(self, segmentation: bool = False, **kwargs: Any) -> None:
        self.segmentation = segmentation
        super().__init__(**kwargs)

    def read_records(self) -> list[Record]:
        """Read the annotations.

        Returns:
            One record per image.
        """
        raise NotImplementedError

    def load_data_list(self) -> list[dict[str, Any]]:
        """Read the records, determine the classes and build the samples.

        Returns:
            One dict per image with `img_id`, `img_path` and `tags`, and in test mode the ground
            truth.

        Raises:
            InputError: If a class is listed twice, no training image has any of the classes, or
                a segmentation split has masks for only some of its images.
        """
        records = self.read_records()
        name_counts = Counter(
            instance.name for record in records for instance in record.instances or ()
        )
        label_by_name = self._set_classes(records)
        samples = [self._build_sample(record, label_by_name) for record in records]
        unknown_tags = [
            f"{name} ({count})"
            for name, count in name_counts.items()
            if casefold_name(name) not in label_by_name
        ]
        if unknown_tags:
            _log_warning(
                f"Tags that are not among the classes are ignored: {format_items(unknown_tags, 50)}"
            )
        if not self.test_mode:
            self._check_tags(np.stack([sample["tags"] for sample in samples]), unknown_tags)
            return samples
        mask_fields = self._build_mask_fields(records)
        if self.segmentation:
            self._check_masks_complete(records, mask_fields)
            self.is_labeled = bool(mask_fields)
        else:
            self.is_labeled = any(
                instance.box for record in records for instance in record.instances or ()
            )
            if message := describe_missing_boxes(records, self.tag_names):
                self._metainfo.setdefault("ground_truth_errors", {})["boxes"] = message
            mask_fields = {key: dict(true_mask=fields) for key, fields in mask_fields.items()}
        return [sample | mask_fields.get(record.id, {}) for sample, record in zip(samples, records)]

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return one sample, before the pipeline.

        Args:
            idx: The index of the sample.

        Returns:
            The sample. Its `width` and `height`, by which mmdet's batch samplers group images, are
            read from the file on first access.
        """
        return _LazySizeSample(super().get_data_info(idx))

    def get_cat_ids(self, idx: int) -> list[int]:
        """Return the classes of one sample, for `ClassBalancedDataset` and `ClassAwareSampler`.

        Args:
            idx: The index of the sample.

        Returns:
            The indices in `metainfo['classes']` of the present tags. For segmentation, an image
            with none has the background.
        """
        labels = np.flatnonzero(self.get_data_info(idx)["tags"] == PRESENT)
        return ((labels + 1).tolist() or [0]) if self.segmentation else labels.tolist()

    def list_image_records(self) -> list[Record]:
        """List the loaded images without reading the annotations again.

        Returns:
            One record per sample, with its id and path and with `instances` set to None.
        """
        samples = map(self.get_data_info, range(len(self)))
        return [Record(sample["img_id"], Path(sample["img_path"]), None) for sample in samples]

    def _build_mask_fields(self, records: Sequence[Record]) -> dict[str, dict[str, Any]]:
        """Return the mask fields by image id. For detection, the mask metric raises the error."""
        if not self.mask_directory:
            return {}
        try:
            return build_mask_fields(self.mask_directory, records, self.tag_names)
        except InputError as error:
            if self.segmentation:
                raise
            self._metainfo.setdefault("ground_truth_errors", {})["masks"] = str(error)
            return {}

    def _check_masks_complete(self, records: Sequence[Record], mask_fields: dict[str, Any]) -> None:
        """Check that either every record has a mask, or none has."""
        missing_files = [f"{record.id}.png" for record in records if record.id not in mask_fields]
        if missing_files and mask_fields:
            raise InputError(
                f"{self.mask_directory} lacks {len(missing_files)} of the split's {len(records)} "
                f"masks: {format_items(missing_files)}. VOC lists the images that have masks in "
                "Segmentation/train, val and test"
            )

    def _set_classes(self, records: Sequence[Record]) -> dict[str, int]:
        """Set `tag_names` and the metainfo, and return each label by its case-folded name."""
        names = list(self._metainfo.get("classes") or collect_class_names(records))
        if self.segmentation and names and casefold_name(names[0]) == BACKGROUND:
            del names[0]
        self.tag_names = tuple(names)
        self._metainfo["classes"] = (BACKGROUND, *names) if self.segmentation else self.tag_names
        palette = build_voc_palette(len(names) + 1)  # the first color is the background's
        self._metainfo.setdefault("palette", palette if self.segmentation else palette[1:])
        self.METAINFO = self._metainfo  # mmseg's confusion_matrix.py reads the classes from it
        label_by_name = {casefold_name(name): label for label, name in enumerate(names)}
        if len(label_by_name) < len(names):
            raise InputError(f"a class is listed twice in {format_items(names, 100)}")
        return label_by_name

    def _build_sample(self, record: Record, label_by_name: dict[str, int]) -> dict[str, Any]:
        """Convert a record to a sample, with its boxes if they are to be evaluated."""
        instances = [
            (label_by_name[casefold_name(instance.name)], instance)
            for instance in record.instances or ()
            if casefold_name(instance.name) in label_by_name
        ]
        tags = np.full(len(label_by_name), IGNORED if record.instances is None else ABSENT, np.int8)
        tags[[label for label, instance in instances if instance.difficult]] = IGNORED
        tags[[label for label, instance in instances if not instance.difficult]] = PRESENT
        sample = dict(img_id=record.id, img_path=str(record.path), tags=tags)
        if self.test_mode and not self.segmentation:
            sample["instances"] = [
                dict(
                    bbox=convert_to_voc_boxes(instance.box).tolist(),
                    bbox_label=label,
                    ignore_flag=instance.difficult,
                )
                for label, instance in instances
                if instance.box is not None
            ]
        return sample

    def _check_tags(self, tags: np.ndarray, unknown_tags: Sequence[str]) -> None:
        """Check the (num_images, num_classes) training tags, and warn of unlearnable classes."""
        if not (tags == PRESENT).any():
            raise InputError(
                f"no training image in {self.data_root} is tagged with any of the classes "
                f"({format_items(self.tag_names)}); the tags found are: "
                f"{format_items(unknown_tags) or 'none'}"
            )
        names = np.array(self.tag_names)
        never_present = list(names[~(tags == PRESENT).any(axis=0)])
        never_absent = list(names[~(tags == ABSENT).any(axis=0)])
        for message in describe_unlearnable_classes(never_absent, never_present):
            _log_warning(message)


class _LazySizeSample(dict):
    """A sample that reads `width` and `height` from the image file's header when they are used."""

    def __missing__(self, key: str) -> int:
        if key not in ("width", "height"):
            raise KeyError(key)
        with Image.open(self["img_path"]) as image:
            self["width"], self["height"] = image.size
        return self[key]


def _log_warning(message: str) -> None:
    """Log to the current runner's logger, so that the warning is in the run's log file."""
    print_log(message, "current", logging.WARNING)
