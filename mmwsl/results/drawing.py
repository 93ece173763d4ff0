"""Visualization of a prediction over its image."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmwsl.images.resize import compute_limited_size, resize_mask
from mmwsl.results.fonts import select_font
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.prediction_filters import get_predicted_tags, select_displayed_boxes
from mmwsl.utils.palette import get_class_color
from mmwsl.utils.text import collapse_to_one_line

MAX_VISUALIZATION_SIDE = 1280
# A caption on a mask that covers less of the image would be mistaken for a detection.
_MIN_CAPTIONED_AREA_FRACTION = 0.01
_MASK_OPACITY = 0.4
_TEXT_COLOR = (16, 18, 24)
_MAX_NAME_LENGTH = 32
_Rectangle = tuple[int, int, int, int]  # xyxy with inclusive maxima


def draw(image_rgb: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Draw the mask, boxes and class names of a prediction over its image.

    A class without a displayed box is captioned at the innermost point of its mask, or else in the
    top-left corner.

    Args:
        image_rgb: (H, W, 3) uint8 RGB image, at any scale. It is not modified.
        prediction: The prediction for that image.

    Returns:
        A new (H', W', 3) uint8 RGB image, downscaled so that its long side is at most 1280 pixels.
    """
    image_size = image_rgb.shape[1], image_rgb.shape[0]
    width, height = compute_limited_size(image_size, MAX_VISUALIZATION_SIDE)
    pixels = cv2.resize(image_rgb, (width, height), interpolation=cv2.INTER_AREA)
    line_width = max(2, round(max(width, height) / 320))
    caption_anchors = dict.fromkeys(get_predicted_tags(prediction), (0, 0))
    if prediction.mask is not None:
        mask = resize_mask(prediction.mask, (width, height))
        caption_anchors |= _overlay_mask(pixels, mask, line_width // 2)

    visualization = Image.fromarray(pixels)
    canvas = ImageDraw.Draw(visualization)
    captions = _CaptionRenderer(visualization, prediction.classes)
    scale_factors = np.tile(np.divide((width, height), prediction.size), 2)
    detections = select_displayed_boxes(prediction)
    boxes = [np.rint(item.box * scale_factors).astype(int).tolist() for item in detections]
    # Higher scores take precedence: their boxes are drawn last and their captions first.
    for detection, (x1, y1, x2, y2) in zip(detections[::-1], boxes[::-1]):
        outline = x1, y1, max(x1, x2 - 1), max(y1, y2 - 1)
        canvas.rectangle(outline, outline=get_class_color(detection.label), width=line_width)
    for detection, (x1, y1, _, _) in zip(detections, boxes):
        score_text = f" {detection.score:.2f}" if detection.score >= 0.005 else ""
        captions.draw_caption(detection.label, score_text, x1, y1)
        caption_anchors.pop(detection.label, None)
    for label, (x, y) in caption_anchors.items():
        captions.draw_caption(label, "", x, y, centered=True)
    return np.array(visualization)


def _overlay_mask(
    pixels: np.ndarray, mask: np.ndarray, line_width: int
) -> dict[int, tuple[int, int]]:
    """Tint and outline each class in `pixels`, and return its innermost (x, y) point by label."""
    caption_anchors = {}
    for value in np.unique(mask[mask > 0]).tolist():
        label, class_mask = value - 1, mask == value
        color = np.array(get_class_color(label))
        padded_mask = np.pad(class_mask, 1).astype(np.uint8)
        distances = cv2.distanceTransform(padded_mask, cv2.DIST_L2, 3)[1:-1, 1:-1]
        blended = pixels[class_mask] * (1 - _MASK_OPACITY) + color * _MASK_OPACITY
        pixels[class_mask] = np.rint(blended)
        pixels[class_mask & (distances <= line_width)] = color
        y, x = divmod(int(distances.argmax()), distances.shape[1])
        if class_mask.mean() >= _MIN_CAPTIONED_AREA_FRACTION:
            caption_anchors[label] = x, y
    return caption_anchors


class _CaptionRenderer:
    """Draws class names on colored rectangles that stay in the image and do not overlap."""

    def __init__(self, image: Image.Image, classes: tuple[str, ...]) -> None:
        self._canvas = ImageDraw.Draw(image)
        self._image_size = image.size
        self._classes = classes
        self._font_size = max(10, round(5 + max(image.size) / 55))
        self._occupied: list[_Rectangle] = []

    def draw_caption(self, label: int, suffix: str, x: int, y: int, centered: bool = False) -> None:
        """Draw a caption at an anchor, or at the first free location below it, if there is one.

        Args:
            label: The class index.
            suffix: Text to append to the class name.
            x: The anchor's column, in pixels.
            y: The anchor's row, in pixels.
            centered: Whether the anchor is the caption's center or its bottom-left corner.
        """
        name = collapse_to_one_line(self._classes[label])
        if len(name) > _MAX_NAME_LENGTH:
            name = f"{name[: _MAX_NAME_LENGTH - 1]}…"
        text, font = name + suffix, select_font(name, self._font_size)
        padding = self._font_size // 3
        width = round(font.getlength(text)) + 2 * padding
        height = self._font_size + 2 * padding
        x, y = (x - width // 2, y - height // 2) if centered else (x, y - height)
        left = max(0, min(x, self._image_size[0] - width))
        max_top = self._image_size[1] - height
        for top in range(max(0, min(y, max_top)), max_top + 1, padding):
            rectangle = left, top, left + width - 1, top + height - 1
            if not any(_are_overlapping(rectangle, other) for other in self._occupied):
                self._occupied.append(rectangle)
                self._canvas.rectangle(rectangle, fill=get_class_color(label))
                text_origin = left + padding, top + height / 2
                self._canvas.text(text_origin, text, _TEXT_COLOR, font, anchor="lm")
                return


def _are_overlapping(a: _Rectangle, b: _Rectangle) -> bool:
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]
