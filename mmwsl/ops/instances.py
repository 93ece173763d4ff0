"""The separation of a binary mask into instances."""

import numpy as np
from scipy import ndimage

# The width of a neck, and of a part, is twice the distance from its center to the background.
_MAX_NECK_RATIO = 0.6  # of a neck's width to that of the parts that it joins
_MIN_WIDTH_RATIO = 0.5  # of a part's width to that of the widest part
_MIN_AREA_RATIO = 0.3  # of the second largest part's area to that of the largest
_MIN_BOX_FILL = 0.45  # the mean fraction of its bounding box that a part covers
_MIN_RADIUS = 1.5  # in pixels
_LEVEL_COUNT = 8


def label_instances(mask: np.ndarray) -> np.ndarray:
    """Label the connected components of a mask, and split those that are several objects.

    Adjacent objects form a component with a neck between them. A component is split at its necks
    only into compact parts of similar width and area, so limbs and tails stay attached.

    Args:
        mask: An (H, W) bool mask.

    Returns:
        (H, W) instance indices, consecutive from 1. The background is 0.
    """
    instances, count = ndimage.label(mask)
    for index, window in enumerate(ndimage.find_objects(instances), 1):
        component = instances[window] == index
        distances = ndimage.distance_transform_edt(np.pad(ndimage.binary_fill_holes(component), 1))
        distances = ndimage.gaussian_filter(distances, 0.7)[1:-1, 1:-1]
        for part in _split_at_necks(component, distances)[1:]:
            count += 1
            instances[window][part] = count
    return instances


def _split_at_necks(component: np.ndarray, distances: np.ndarray) -> list[np.ndarray]:
    """Erode `component` until it separates into similar parts, and split those recursively."""
    distances = distances * component
    max_distance = distances.max()
    if max_distance < _MIN_RADIUS:
        return [component]
    for level in np.linspace(0, _MAX_NECK_RATIO * max_distance, _LEVEL_COUNT + 1)[1:]:
        cores, core_count = ndimage.label(distances > level)
        if core_count < 2:
            continue
        radii = np.array(ndimage.maximum(distances, cores, range(1, core_count + 1)))
        min_radius = max(level / _MAX_NECK_RATIO, _MIN_WIDTH_RATIO * max_distance, _MIN_RADIUS)
        core_indices = np.flatnonzero(radii >= min_radius) + 1
        if len(core_indices) < 2:
            continue
        _, nearest = ndimage.distance_transform_edt(
            ~np.isin(cores, core_indices), return_indices=True
        )
        assignment = cores[tuple(nearest)] * component
        areas = np.bincount(assignment.ravel())[core_indices]
        windows = ndimage.find_objects(assignment)
        box_area = sum(assignment[windows[index - 1]].size for index in core_indices)
        is_balanced = np.sort(areas)[-2] >= _MIN_AREA_RATIO * areas.max()
        if is_balanced and areas.sum() >= _MIN_BOX_FILL * box_area:
            parts = (assignment == index for index in core_indices)
            return [piece for part in parts for piece in _split_at_necks(part, distances)]
    return [component]
