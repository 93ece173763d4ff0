"""Dispatch from a proposal method's name to its generator."""

import inspect
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from mmwsl.images import read_image
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

# Generators are imported on first use, because they import numba.
_GENERATORS = {
    "edge-boxes": "mmwsl.proposals.edge_boxes.generator:generate_edge_boxes",
    "selective-search": "mmwsl.proposals.grouping.selective_search:run_selective_search",
    "segments": "mmwsl.proposals.grouping.mcg:generate_segments",
}
METHODS = tuple(_GENERATORS)
# Part of every cache key. Increment it when the output of any method changes.
REVISION = 1


def propose(
    image: str | Path | np.ndarray, method: str = "edge-boxes", **settings: Any
) -> Proposals:
    """Generate region proposals for one image.

    Args:
        image: An image file, or a uint8 RGB (H, W, 3), RGBA (H, W, 4) or grayscale (H, W) array.
        method: `"edge-boxes"`, `"selective-search"` or `"segments"`.
        **settings: Keyword arguments of the method's generator, such as `max_proposals`.

    Returns:
        The proposals in the image's coordinate system, best first.

    Raises:
        InputError: If the image is unreadable, or the method or a setting is invalid.
    """
    return _import_generator(method)(read_image(image), **resolve_settings(method, settings))


def resolve_settings(method: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Complete a method's settings with its defaults.

    Args:
        method: One of `METHODS`.
        settings: The values that override the defaults.

    Returns:
        Every setting of the method, in the order of its generator's signature.

    Raises:
        InputError: If the method or the name of a setting is unknown.
    """
    _, *parameters = inspect.signature(_import_generator(method)).parameters.values()
    defaults = {parameter.name: parameter.default for parameter in parameters}
    if unknown_names := sorted(settings.keys() - defaults.keys()):
        raise InputError(
            f"{method} has no setting {format_items(unknown_names)}; its settings are "
            f"{', '.join(defaults)}"
        )
    return defaults | settings


def _import_generator(method: str) -> Callable[..., Proposals]:
    if method not in METHODS:
        raise InputError(f"unknown proposal method {method!r}; choose from {format_items(METHODS)}")
    return resolve_name(_GENERATORS[method])
