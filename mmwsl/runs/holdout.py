"""Selection of the images that `fit` holds out for scoring."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mmwsl.runs.snapshot import SnapshotImage
from mmwsl.structures.record import BACKGROUND

_HOLDOUT_FRACTION = 0.1
_MAX_HOLDOUT_COUNT = 500
_IMAGES_PER_HOLDOUT = 5  # At most one in this many images of a tag is held out.


def select_holdout_ids(images: Sequence[SnapshotImage], seed: int) -> set[str]:
    """Select one image per tag, then further images up to 10% of all or a total of 500.

    At most 20% of a tag's images are selected. Negative images count as one more tag. An image that
    has a duplicate is never selected, because the model would be trained on the duplicate.

    Args:
        images: The candidates. Images with equal pixels or bytes are duplicates.
        seed: The seed of the random selection order.

    Returns:
        The record ids of the selected images.
    """
    digests = [image.pixel_digest or image.digest for image in images]
    digest_counts = Counter(digest for digest in digests if digest)
    tag_sets = [
        {instance.name for instance in image.record.instances or ()} or {BACKGROUND}
        for image in images
    ]
    total_counts = Counter(name for names in tag_sets for name in names)
    holdout_counts: Counter[str] = Counter()
    holdout_ids: set[str] = set()
    target_count = min(_HOLDOUT_FRACTION * len(images), _MAX_HOLDOUT_COUNT)
    order = np.random.default_rng(seed).permutation(len(images))
    for is_coverage_pass in (True, False):
        for index in order:
            image, names = images[index], tag_sets[index]
            if image.record.id in holdout_ids or digest_counts[digests[index] or ""] > 1:
                continue
            if is_coverage_pass:
                is_needed = any(holdout_counts[name] == 0 for name in names)
            else:
                is_needed = len(holdout_ids) < target_count
            if is_needed and all(
                _IMAGES_PER_HOLDOUT * (holdout_counts[name] + 1) <= total_counts[name]
                for name in names
            ):
                holdout_ids.add(image.record.id)
                holdout_counts.update(names)
    return holdout_ids
