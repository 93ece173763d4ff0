"""The check that a dataset's ground truth is usable by a metric."""

from collections.abc import Mapping
from typing import Any, Literal

from mmwsl.utils.errors import InputError


def check_ground_truth(dataset_meta: Mapping[str, Any], *kinds: Literal["boxes", "masks"]) -> None:
    """Raise the error that a dataset found in its boxes or masks, if there is one.

    A detection dataset records such an error instead of raising it, so that unusable masks do not
    prevent the evaluation of boxes, and vice versa.

    Args:
        dataset_meta: The dataset's meta information. Its optional `ground_truth_errors` maps
            "boxes" and "masks" to a message.
        *kinds: The kinds of ground truth that are to be evaluated.

    Raises:
        InputError: If one of `kinds` has an error.
    """
    for kind in kinds:
        if message := dataset_meta.get("ground_truth_errors", {}).get(kind):
            raise InputError(f"the ground-truth {kind} cannot be evaluated: {message}")
