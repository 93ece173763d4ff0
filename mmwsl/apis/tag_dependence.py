"""Tags that carry little information: nearly universal, inseparable or mutually exclusive ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import combinations

from mmwsl.utils.text import format_items

_NEARLY_UNIVERSAL_FRACTION = 0.9
# The evidence that a pattern is not chance: shared images, or those expected of independent tags.
_MIN_IMAGE_COUNT = 5
_MAX_COMPARED_CLASSES = 100  # The most frequent ones; the search for pairs takes quadratic time.


def describe_dependent_tags(image_tags: Sequence[Set[str]]) -> Iterator[str]:
    """Describe the tags that are on nearly every image, or that always occur together.

    Args:
        image_tags: The tags of each image.

    Yields:
        One message per kind of problem. Tags that are on every image are not named.
    """
    indices_by_name: dict[str, list[int]] = defaultdict(list)
    for index, names in enumerate(image_tags):
        for name in names:
            indices_by_name[name].append(index)
    frequent, groups = [], defaultdict(list)
    for name, indices in sorted(indices_by_name.items()):
        fraction = len(indices) / len(image_tags)
        if _NEARLY_UNIVERSAL_FRACTION <= fraction < 1:
            frequent.append(f"{name} ({len(indices)} of {len(image_tags)})")
        if len(indices) >= _MIN_IMAGE_COUNT and fraction < 1:
            groups[tuple(indices)].append(name)
    if frequent:
        yield (
            f"On nearly every image: {format_items(frequent)}. A class is learned from the "
            "difference between images with and without it. Add images without it."
        )
    if inseparable := [" + ".join(names) for names in groups.values() if len(names) > 1]:
        yield (
            f"Always together: {format_items(inseparable)}. The model cannot tell which object "
            "has which tag. Add images with only one of them, or merge the classes."
        )


def find_exclusive_pairs(
    counts: Mapping[str, int], pair_counts: Mapping[tuple[str, str], int], image_count: int
) -> list[tuple[str, str]]:
    """Find the classes that never occur together, although independent ones would.

    Args:
        counts: The number of images per class.
        pair_counts: The number of images per pair of classes, in either order.
        image_count: The number of images.

    Returns:
        The pairs among the 100 most frequent classes, the most frequent classes first.
    """
    names = sorted(counts, key=lambda name: (-counts[name], name))[:_MAX_COMPARED_CLASSES]
    return [
        (first, second)
        for first, second in combinations(names, 2)
        if counts[first] * counts[second] >= _MIN_IMAGE_COUNT * image_count
        and not (pair_counts.get((first, second)) or pair_counts.get((second, first)))
    ]
