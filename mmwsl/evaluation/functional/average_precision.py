"""Average precision (AP) of image-level tags."""

import logging
from collections.abc import Sequence
from itertools import compress

import numpy as np

from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

logger = logging.getLogger(__name__)


def compute_tag_average_precision(
    scores: np.ndarray, tags: np.ndarray, classes: Sequence[str] | None = None
) -> np.ndarray:
    """Compute the AP of each class: the mean precision at the score of each positive image.

    Images with equal scores are ranked together, so the result does not depend on their order.

    Args:
        scores: (N, C) predicted scores of N images and C classes.
        tags: (N, C) ground truth: 1 for present, 0 for absent and -1 for ignored. An image is
            excluded from the classes that it ignores.
        classes: The C class names, for the warning about classes with no negative image. Defaults
            to the class indices.

    Returns:
        (C,) AP from 0 to 1. NaN for a class with no positive image or no negative image.

    Raises:
        InputError: If a score is NaN.
    """
    if np.isnan(scores).any():
        raise InputError("the model predicts NaN tag scores, so its weights are not usable")
    lacks_negatives = (tags == 1).any(axis=0) & ~(tags == 0).any(axis=0)
    if lacks_negatives.any():
        names = list(compress(classes or range(tags.shape[1]), lacks_negatives))
        logger.warning(
            "Tag AP leaves out these classes, because it needs images without them: %s",
            format_items(names, 30),
        )
    class_aps = []
    for class_scores, class_tags in zip(scores.T, tags.T):
        # Negation sorts the highest score first.
        positive_scores = np.sort(-class_scores[class_tags == 1])
        valid_scores = np.sort(-class_scores[class_tags >= 0])
        if 0 < len(positive_scores) < len(valid_scores):
            true_positive_counts = np.searchsorted(positive_scores, positive_scores, side="right")
            retrieved_counts = np.searchsorted(valid_scores, positive_scores, side="right")
            class_aps.append(np.mean(true_positive_counts / retrieved_counts))
        else:
            class_aps.append(np.nan)
    return np.array(class_aps)
