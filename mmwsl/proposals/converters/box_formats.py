"""Inference of an external file's box format, and conversion to continuous xyxy coordinates.

A box format has two parts. `order` is `"xyxy"` or `"yxyx"`. `base` is `"0"` or `"1"`, the index of
the first pixel in inclusive coordinates, or `"edges"` for continuous coordinates.
"""

from dataclasses import dataclass, replace

import numpy as np

from mmwsl.proposals.converters.external_formats import FileLayout
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.errors import InputError

_COLUMNS_BY_ORDER = {"xyxy": [0, 1, 2, 3], "yxyx": [1, 0, 3, 2]}
_OFFSETS_BY_BASE = {"0": (0, 0, 1, 1), "1": (-1, -1, 0, 0), "edges": (0, 0, 0, 0)}
# External boxes can exceed the image by rounding, or by a few percent of its side. More than the
# sum of these tolerances is an error.
ROUNDING_TOLERANCE_PIXELS = 2
MAX_OVERSHOOT_FRACTION = 0.05


@dataclass(frozen=True)
class BoxExtents:
    """The range of the unconverted box coordinates of M images.

    Attributes:
        image_paths: The image files, for error messages.
        boxes: (M, 4) the box that encloses all of an image's boxes, in the external format.
        image_sizes: (M, 2) widths and heights.
    """

    image_paths: list[str]
    boxes: np.ndarray
    image_sizes: np.ndarray

    def compute_overshoot(self, order: str, base: str = "edges") -> np.ndarray:
        """Compute how far the boxes extend beyond their images under one box format.

        Args:
            order: The coordinate order to assume.
            base: The coordinate base to assume.

        Returns:
            (M, 2) horizontal and vertical distances in pixels, positive outside the image.
        """
        boxes = _convert_to_xyxy(self.boxes, order, base)
        return np.maximum(-boxes[:, :2], boxes[:, 2:] - self.image_sizes)

    def is_within_images(self, order: str) -> bool:
        """Check whether all boxes are inside their images, up to rounding.

        Args:
            order: The coordinate order to assume.

        Returns:
            True if no overshoot exceeds `ROUNDING_TOLERANCE_PIXELS`.
        """
        return bool((self.compute_overshoot(order) <= ROUNDING_TOLERANCE_PIXELS).all())

    def find_out_of_bounds(self, order: str) -> np.ndarray:
        """Find the images whose boxes extend too far to belong to them.

        Args:
            order: The coordinate order to assume.

        Returns:
            The indices of the images whose overshoot exceeds the sum of both tolerances.
        """
        tolerance = ROUNDING_TOLERANCE_PIXELS + MAX_OVERSHOOT_FRACTION * self.image_sizes
        return np.flatnonzero((self.compute_overshoot(order) > tolerance).any(axis=1))


def infer_box_format(
    extents: BoxExtents, layout: FileLayout, order: str | None, base: str | None
) -> tuple[str, str]:
    """Determine a box format from explicit values, the file layout and the image sizes.

    Args:
        extents: The coordinate ranges of the file's boxes.
        layout: The file's layout, which may imply an order and a base.
        order: The coordinate order. If None, the layout's, or else the only one that fits the
            images.
        base: The coordinate base. If None, the only one that fits the images, or else the layout's.

    Returns:
        The order and the base.

    Raises:
        InputError: If a value is invalid, the boxes do not fit the images or the format is
            ambiguous.
    """
    if order not in (None, *_COLUMNS_BY_ORDER) or base not in (None, *_OFFSETS_BY_BASE):
        raise InputError("`order` must be xyxy or yxyx, and `base` must be 0, 1 or edges")
    fitting_orders = [option for option in _COLUMNS_BY_ORDER if extents.is_within_images(option)]
    tolerated_orders = [
        option for option in _COLUMNS_BY_ORDER if not len(extents.find_out_of_bounds(option))
    ]
    candidate_orders = fitting_orders or tolerated_orders
    selected_order = order or layout.order or (candidate_orders or ["xyxy"])[0]
    only_other_order_fits = (
        order is None and fitting_orders and selected_order not in fitting_orders
    )
    if selected_order not in tolerated_orders or only_other_order_fits:
        raise _build_out_of_bounds_error(extents, selected_order, fitting_orders)

    missing_options = []
    if not (order or layout.order) and len(candidate_orders) > 1:
        missing_options.append("`order` to xyxy or yxyx")
    base = base or _infer_base(extents, selected_order, layout)
    if not base:
        missing_options.append("`base` to 0 or 1 (the index of the first pixel)")
    if missing_options or base is None:
        raise InputError(f"the box format is ambiguous: set {', and '.join(missing_options)}")
    return selected_order, base


def convert_regions(
    regions: Proposals, order: str, base: str, image_size: tuple[int, int]
) -> Proposals:
    """Convert one image's regions from an external box format.

    Args:
        regions: The regions as read from the file.
        order: Their coordinate order.
        base: Their coordinate base.
        image_size: The width and height of the image.

    Returns:
        The regions in continuous xyxy coordinates, clipped to the image, without empty boxes, and
        stably sorted by descending score if they have scores.

    Raises:
        InputError: If a box has a negative width or height.
    """
    boxes = _convert_to_xyxy(regions.boxes, order, base)
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise InputError(
            "a box has a negative width or height; the format x y width height is not supported"
        )
    boxes = boxes.clip(0, np.array(image_size + image_size, np.float32))
    indices = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    if regions.scores is not None:
        indices = indices[np.argsort(-regions.scores[indices], kind="stable")]
    return replace(regions, boxes=boxes)[indices]


def _convert_to_xyxy(boxes: np.ndarray, order: str, base: str) -> np.ndarray:
    return boxes[:, _COLUMNS_BY_ORDER[order]] + np.array(_OFFSETS_BY_BASE[base], np.float32)


def _infer_base(extents: BoxExtents, order: str, layout: FileLayout) -> str | None:
    """Infer the base: a coordinate of 0 excludes 1, and one equal to the image side excludes 0."""
    if layout.base == "edges":
        return layout.base
    fitting_bases = [base for base in "01" if (extents.compute_overshoot(order, base) <= 0).all()]
    return fitting_bases[0] if len(fitting_bases) == 1 else layout.base


def _build_out_of_bounds_error(
    extents: BoxExtents, order: str, fitting_orders: list[str]
) -> InputError:
    """Describe the image with the largest relative overshoot."""
    index = int((extents.compute_overshoot(order) / extents.image_sizes).max(axis=1).argmax())
    x1, y1, x2, y2 = _convert_to_xyxy(extents.boxes, order, "edges")[index]
    width, height = extents.image_sizes[index]
    if fitting_orders:
        hint = f"They fit with `order` {fitting_orders[0]}"
    else:
        hint = "Check that the file was generated for these images"
    return InputError(
        f"read as {order}, the boxes for {extents.image_paths[index]} span x {x1:g} to {x2:g} and "
        f"y {y1:g} to {y2:g}, outside its {width}x{height} pixels. {hint}"
    )
