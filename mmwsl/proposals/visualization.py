"""Visualization of proposal boxes and segments."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmwsl.images import read_image
from mmwsl.proposals.store import ProposalStore
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.output_directory import open_output_directory
from mmwsl.utils.palette import get_class_color

LONG_SIDE = 800
TILES_PER_ROW = 4
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.5


def save_visualizations(
    store: ProposalStore, image_paths: Sequence[Path], output_directory: Path, max_regions: int
) -> None:
    """Draw each image's top-ranked proposals, or an evenly spaced sample if they have no scores.

    Args:
        store: A store with an entry for every image.
        image_paths: The image files.
        output_directory: The directory that mirrors the images' common parent directory:
            `x/a.jpg` maps to `x/a.jpg.proposals.png`.
        max_regions: The maximum number of regions to draw per image.

    Raises:
        InputError: If an image has no entry, or writing would lose a file.
    """
    store.require(image_paths)
    absolute_paths = [Path(os.path.abspath(path)) for path in image_paths]
    root = os.path.commonpath([path.parent for path in absolute_paths])
    with open_output_directory(
        output_directory, "proposals show", merge=True, allow_other_files=True
    ) as directory:
        for path in absolute_paths:
            directory.check_input_preserved(path)
            image = read_image(path)
            proposals = store.get(path, image)
            # Unscored boxes are often sorted by coordinates, so the first ones are in one corner.
            step = max(len(proposals) // max_regions, 1) if proposals.scores is None else 1
            visualization = draw_proposals(image, proposals[::step][:max_regions])
            name = f"{path.relative_to(root).as_posix()}.proposals.png"
            Image.fromarray(visualization).save(directory.prepare_path(name), compress_level=1)


def draw_proposals(image: np.ndarray, proposals: Proposals) -> np.ndarray:
    """Draw all boxes on an image, numbered from 1, and one tile per segment below it.

    Args:
        image: An (H, W, 3) uint8 RGB array. It is resized to a long side of `LONG_SIDE` pixels.
        proposals: The regions to draw, in the coordinate system of `image`.

    Returns:
        The visualization, as a uint8 RGB array.
    """
    height, width = image.shape[:2]
    scale = LONG_SIDE / max(height, width)
    size = (max(round(width * scale), TILES_PER_ROW), max(round(height * scale), TILES_PER_ROW))
    overview = _resize_image(image, size)
    boxes = np.rint(proposals.boxes * np.tile(np.divide(size, (width, height)), 2)).astype(int)
    # Draw in reverse so that the best boxes are on top, and the labels last so that none is hidden.
    for rank, (x1, y1, x2, y2) in reversed(list(enumerate(boxes.tolist()))):
        cv2.rectangle(overview, (x1, y1), (x2 - 1, y2 - 1), get_class_color(rank), 2)
    _draw_box_labels(overview, boxes[:, :2].tolist())
    if proposals.superpixels is None or proposals.members is None:
        return overview

    tile_width, tile_height = size[0] // TILES_PER_ROW, size[1] // TILES_PER_ROW
    thumbnail = _resize_image(image, (tile_width, tile_height))
    # Nearest-neighbor resizing by indexing, which supports labels of any integer dtype.
    map_height, map_width = proposals.superpixels.shape
    rows = ((np.arange(tile_height) + 0.5) * map_height / tile_height).astype(int)
    columns = ((np.arange(tile_width) + 0.5) * map_width / tile_width).astype(int)
    superpixels = proposals.superpixels[np.ix_(rows, columns)]
    row_count = math.ceil(len(proposals) / TILES_PER_ROW)
    tile_grid = np.zeros((row_count * tile_height, size[0], 3), np.uint8)
    for rank, members in enumerate(proposals.members):
        row, column = divmod(rank, TILES_PER_ROW)
        y, x = row * tile_height, column * tile_width
        tile = _draw_segment_tile(thumbnail, members[superpixels], rank)
        tile_grid[y : y + tile_height, x : x + tile_width] = tile
    return np.vstack([overview, tile_grid])


def _draw_segment_tile(image: np.ndarray, mask: np.ndarray, rank: int) -> np.ndarray:
    """Return a copy of `image` with `mask` outlined and the other pixels dimmed."""
    tile = np.where(mask[..., None], image, image // 4)
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(tile, contours, -1, get_class_color(rank))
    _draw_rank_label(tile, rank, 0, 0)
    return tile


def _draw_box_labels(canvas: np.ndarray, corners: list[list[int]]) -> None:
    """Label each box at its top-left corner, or lower if that would overlap another label."""
    (label_width, text_height), _ = cv2.getTextSize(f"{len(corners)}0", _FONT, _FONT_SCALE, 1)
    line_height = 2 * text_height
    occupied = np.zeros(canvas.shape[:2], bool)
    for rank, (x, top) in enumerate(corners):
        for y in range(top, len(occupied), line_height):
            label_area = occupied[y : y + line_height, x : x + label_width]
            if not label_area.any():
                label_area[:] = True
                _draw_rank_label(canvas, rank, x, y)
                break


def _draw_rank_label(canvas: np.ndarray, rank: int, x: int, y: int) -> None:
    text = str(rank + 1)
    (width, height), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    color = get_class_color(rank)
    cv2.rectangle(canvas, (x, y), (x + width + 3, y + height + 4), color, cv2.FILLED)
    origin = (x + 2, y + height + 1)
    cv2.putText(canvas, text, origin, _FONT, _FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA)


def _resize_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
