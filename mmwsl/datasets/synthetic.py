"""A synthetic dataset in VOC's layout: textured objects on cluttered backgrounds."""

from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image

CLASSES = ("stripes", "dots", "checks", "rings")
_PALETTE = [0, 0, 0, 230, 80, 60, 60, 160, 230, 90, 200, 90, 240, 200, 60]
# The ranges of a shape's width and height, as fractions of the image's side.
_OBJECT_SIZE_RANGE = (0.25, 0.45)
_CLUTTER_SIZE_RANGE = (0.05, 0.3)
_NUM_CLUTTER_SHAPES = 14
_MAX_PLACEMENT_ATTEMPTS = 30


def generate_dataset(
    directory: str | Path, splits: dict[str, int], side: int = 192, seed: int = 0
) -> None:
    """Write a synthetic VOC dataset, with ground-truth boxes and masks.

    An image has one to three objects, except that every tenth has none. Each class is a texture.
    Colors, outlines and sizes are random, and untextured shapes of the same kind are added as
    clutter.

    Args:
        directory: The output directory, which receives `JPEGImages` and VOC's other directories.
        splits: The number of images in each split, by split name.
        side: The width and height of each image, in pixels.
        seed: The random seed.
    """
    directory, rng = Path(directory), np.random.default_rng(seed)
    for name in ("JPEGImages", "Annotations", "SegmentationClass", "ImageSets/Main"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    for split, num_images in splits.items():
        image_ids = [f"{split}_{index:04d}" for index in range(num_images)]
        (directory / f"ImageSets/Main/{split}.txt").write_text("\n".join(image_ids) + "\n")
        for index, image_id in enumerate(image_ids):
            max_objects = 0 if index % 10 == 9 else int(rng.integers(1, 4))
            image, labels, objects = _generate_image(rng, side, max_objects)
            Image.fromarray(image).save(directory / f"JPEGImages/{image_id}.jpg", quality=92)
            mask = Image.fromarray(labels)
            mask.putpalette(_PALETTE)
            mask.save(directory / f"SegmentationClass/{image_id}.png")
            write_annotation(directory / f"Annotations/{image_id}.xml", objects)


def _generate_image(
    rng: np.random.Generator, side: int, max_objects: int
) -> tuple[np.ndarray, np.ndarray, list[tuple[str, cv2.typing.Rect]]]:
    """Return an RGB image, its label map, and each object's class name and xywh box."""
    image = cv2.resize(rng.uniform(70, 190, (4, 4, 3)), (side, side), interpolation=cv2.INTER_CUBIC)
    for _ in range(_NUM_CLUTTER_SHAPES):
        image[_generate_shape(rng, side, _CLUTTER_SIZE_RANGE)] = rng.uniform(60, 200, 3)
    labels = np.zeros((side, side), np.uint8)
    objects = []
    for label in rng.integers(len(CLASSES), size=max_objects):
        occupied = cv2.dilate(labels, np.ones((15, 15), np.uint8)) > 0
        candidates = (
            _generate_shape(rng, side, _OBJECT_SIZE_RANGE) for _ in range(_MAX_PLACEMENT_ATTEMPTS)
        )
        mask = next((candidate for candidate in candidates if not occupied[candidate].any()), None)
        if mask is None:
            continue
        pattern = _generate_texture(rng, CLASSES[label], mask)[..., None]
        dark_color, light_color = rng.uniform(0, 90, 3), rng.uniform(160, 255, 3)
        image[mask] = np.where(pattern, dark_color, light_color)[mask]
        labels[mask] = label + 1
        objects.append((CLASSES[label], cv2.boundingRect(mask.astype(np.uint8))))
    image = image + rng.normal(0, 4, image.shape)
    return image.clip(0, 255).astype(np.uint8), labels, objects


def _generate_shape(
    rng: np.random.Generator, side: int, size_range: tuple[float, float]
) -> np.ndarray:
    """Return the (side, side) boolean mask of a superellipse that lies inside the image."""
    radii = rng.uniform(*size_range, 2) * side / 2
    center = rng.uniform(radii, side - radii)
    offsets = np.abs(np.indices((side, side)) - center[:, None, None]) / radii[:, None, None]
    return (offsets ** rng.uniform(2, 6)).sum(axis=0) < 1


def _generate_texture(rng: np.random.Generator, class_name: str, mask: np.ndarray) -> np.ndarray:
    """Return a boolean pattern that covers the whole image and is centered on `mask`."""
    y, x = np.indices(mask.shape) - np.argwhere(mask).mean(axis=0)[:, None, None]
    angle, frequency = rng.uniform(0, np.pi), 2 * np.pi / rng.uniform(9, 13)
    u = frequency * (x * np.cos(angle) + y * np.sin(angle))
    v = frequency * (y * np.cos(angle) - x * np.sin(angle))
    return {
        "stripes": np.cos(u) > 0,
        "dots": np.cos(u) + np.cos(v) > 1,
        "checks": np.cos(u * 0.7) * np.cos(v * 0.7) > 0,
        "rings": np.cos(np.hypot(u, v)) > 0,
    }[class_name]


def write_annotation(path: Path, objects: list[tuple[str, cv2.typing.Rect]]) -> None:
    """Write VOC's XML, whose boxes are 1-based and inclusive.

    Args:
        path: The file to write.
        objects: The class name and the xywh box of each object.
    """
    root = ElementTree.Element("annotation")
    for name, (x, y, width, height) in objects:
        element = ElementTree.SubElement(root, "object")
        ElementTree.SubElement(element, "name").text = name
        box = ElementTree.SubElement(element, "bndbox")
        for tag, value in dict(xmin=x + 1, ymin=y + 1, xmax=x + width, ymax=y + height).items():
            ElementTree.SubElement(box, tag).text = str(value)
    ElementTree.ElementTree(root).write(path)
