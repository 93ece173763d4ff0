"""Determining which class each pixel value of the ground-truth masks denotes, from the tags."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmwsl.readers.voc import VOC_CLASSES
from mmwsl.utils.constants import IGNORE_INDEX
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

logger = logging.getLogger(__name__)

# The fraction of (image, class) pairs on which masks and tags may disagree. Both contain errors.
_MAX_DISAGREEMENT = 0.05

# For each mask, the class name of each value. 0, and 255 if it has no name, are not classes.
Numbering = Sequence[dict[int, str]]


@dataclass(frozen=True)
class MaskSummary:
    """The pixel values of one mask, and the case-folded tags of its image.

    Args:
        path: The mask file.
        values: The distinct pixel values other than 0.
        tags: All tags of the image, or None if it is unlabeled.
        present_classes: The tags that must have pixels: the evaluated classes that the image has
            as objects that are not "difficult".
    """

    path: Path
    values: frozenset[int]
    tags: frozenset[str] | None
    present_classes: frozenset[str]


def infer_numbering(masks: Sequence[MaskSummary], classes: Sequence[str]) -> Numbering:
    """Select the numbering of the masks that agrees best with the tags.

    A numbering is valid if every value is a class that a tag confirms, every present class has
    pixels, and masks and tags agree on 95% of the (image, class) pairs. The remaining pairs are
    logged.

    Args:
        masks: The masks of a split.
        classes: The case-folded names of the evaluated classes, without the background.

    Returns:
        For each mask, the class name of each value. A name may be a tag that is not in `classes`.

    Raises:
        InputError: If no numbering is valid.
    """
    results = [
        (*_compare_with_tags(masks, numbering, classes), numbering)
        for numbering in _list_numberings(masks, classes)
    ]
    problems, disagreements, numbering = min(
        results, key=lambda result: (bool(result[0]), len(result[1]))
    )
    directory = masks[0].path.parent
    if problems:
        raise InputError(
            f"cannot infer the class of each pixel value in {directory} from the tags: "
            f"{format_items(problems, 3)}. In the masks, use 0 for the background and "
            f"{IGNORE_INDEX} for ignored pixels, and number the classes from 1 in this order: "
            f"{format_items(classes, 30)}"
        )
    if disagreements:
        logger.warning(
            "Masks in %s differ from the tags: %s", directory, format_items(disagreements, 3)
        )
    return numbering


def _list_numberings(masks: Sequence[MaskSummary], classes: Sequence[str]) -> list[Numbering]:
    """List the candidate numberings, in order of preference."""
    values = set().union(*(mask.values for mask in masks))
    tables = [dict(enumerate(classes[: IGNORE_INDEX - 1], 1)), dict(enumerate(VOC_CLASSES, 1))]
    if len(values) == 1:
        tables.append(_match_values_to_tags(masks, values))
    elif len(class_values := values - {IGNORE_INDEX}) > 1:
        # With one other value, as in 0, 128 and 255, the tags cannot show which is the class.
        tables.append(_match_values_to_tags(masks, class_values))
    numberings: list[Numbering] = [[table] * len(masks) for table in tables]
    if len(values) == 1:  # Binary masks: the foreground is the only class of each image.
        candidate_names = [classes if mask.tags is None else mask.tags for mask in masks]
        numberings.append(
            [
                dict.fromkeys(values, min(names) if len(names) == 1 else "")
                for names in candidate_names
            ]
        )
    return numberings


def _match_values_to_tags(masks: Sequence[MaskSummary], values: Collection[int]) -> dict[int, str]:
    """Pair each value and tag that are each other's only best match, by Jaccard index of images."""
    indices_by_value, indices_by_tag = defaultdict(set), defaultdict(set)
    for index, mask in enumerate(masks):
        for value in mask.values.intersection(values):
            indices_by_value[value].add(index)
        for tag in mask.tags or ():
            indices_by_tag[tag].add(index)
    if not indices_by_tag:
        return {}
    similarities = np.array(
        [
            [len(marked & tagged) / len(marked | tagged) for tagged in indices_by_tag.values()]
            for marked in indices_by_value.values()
        ]
    )
    is_match = similarities > 0
    for axis in (0, 1):
        is_best = similarities == similarities.max(axis, keepdims=True)
        is_match &= is_best & (is_best.sum(axis, keepdims=True) == 1)
    row_values, column_tags = list(indices_by_value), list(indices_by_tag)
    return {row_values[row]: column_tags[column] for row, column in np.argwhere(is_match)}


def _compare_with_tags(
    masks: Sequence[MaskSummary], numbering: Numbering, classes: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Describe the problems that make a numbering invalid, and all disagreements with the tags."""
    confirmed_names: set[str] = set()
    agreement_count = 0
    disagreements: list[tuple[str | None, str]] = []  # (class name, description)
    for mask, name_by_value in zip(masks, numbering):
        names = {value: name_by_value.get(value) for value in sorted(mask.values)}
        for value, name in names.items():
            if name is not None and name in (classes if mask.tags is None else mask.tags):
                confirmed_names.add(name)
                agreement_count += 1
            elif name is not None or value != IGNORE_INDEX:
                description = f"{mask.path.name} has the value {value} with no matching tag"
                disagreements.append((name, description))
        for name in sorted(mask.present_classes.difference(names.values())):
            disagreements.append((name, f"{mask.path.name} has no value for its tag {name}"))

    descriptions = [description for _, description in disagreements]
    problems = [description for name, description in disagreements if name not in confirmed_names]
    if len(disagreements) > _MAX_DISAGREEMENT * (agreement_count + len(disagreements)):
        problems = problems or descriptions
    if not confirmed_names and any(mask.tags is None for mask in masks):
        problems = problems or ["no mask has pixels of any class"]
    return problems, descriptions
