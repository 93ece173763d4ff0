"""A generated task like a blood smear: specks on half of the images, among larger cells."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmwsl.datasets.synthetic import write_annotation

WIDTH, HEIGHT = 504, 378


class CellType(NamedTuple):
    name: str
    probability: float  # That an image has cells of this type.
    counts: tuple[int, int]  # The upper bound is exclusive.
    diameters: tuple[int, int]  # In pixels; a patch has 14.
    color: tuple[int, int, int]  # BGR
    graininess: float


CELL_TYPES = (
    CellType("large", 0.95, (1, 2), (100, 150), (170, 90, 130), 88),
    CellType("small", 0.5, (1, 4), (14, 28), (175, 125, 150), 56),
    CellType("medium", 0.95, (6, 14), (55, 80), (150, 145, 195), 16),
)


def generate_cells(directory: Path, splits: dict[str, int], seed: int = 1) -> None:
    """Write `splits[name]` images per split, with their boxes, in the VOC layout."""
    rng = np.random.default_rng(seed)
    for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (directory / name).mkdir(parents=True)
    for split, count in splits.items():
        image_ids = [f"{split}_{index}" for index in range(count)]
        (directory / f"ImageSets/Main/{split}.txt").write_text("\n".join(image_ids))
        for image_id in image_ids:
            image, objects = draw_image(rng)
            cv2.imwrite(str(directory / f"JPEGImages/{image_id}.jpg"), image)
            write_annotation(directory / f"Annotations/{image_id}.xml", objects)


def draw_image(rng):
    """Return a BGR image, and the class and xywh box of each cell. Cells may touch."""
    tint = rng.normal((205, 200, 215), 8, (4, 5, 3))
    image = cv2.resize(tint, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    occupied, objects = np.zeros((HEIGHT, WIDTH), np.uint8), []
    for cell in CELL_TYPES:
        for _ in range(rng.integers(*cell.counts) if rng.random() < cell.probability else 0):
            candidates = (draw_ellipse(rng, cell.diameters) for _ in range(30))
            mask = next((mask for mask in candidates if not (mask & occupied).any()), None)
            if mask is not None:
                occupied |= mask
                alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1)[..., None]
                grain = cv2.GaussianBlur(rng.normal(size=mask.shape), (0, 0), 1.5)[..., None]
                image += alpha * (rng.normal(cell.color, 8) + cell.graininess * grain - image)
                objects.append((cell.name, cv2.boundingRect(mask)))
    return rng.normal(image, 3).clip(0, 255).astype(np.uint8), objects


def draw_ellipse(rng, diameters):
    """Return the uint8 mask of a random, nearly circular ellipse."""
    axes = rng.uniform(*diameters) * rng.uniform(0.9, 1.1, 2)
    center = rng.uniform(axes / 2, (WIDTH, HEIGHT) - axes / 2)
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    return cv2.ellipse(mask, (tuple(center), tuple(axes), rng.uniform(0, 180)), 1, -1)
