"""Selection of the report's images from a stream of predictions, in bounded memory."""

import base64
import io
import math
from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np
import xxhash
from PIL import Image

from mmwsl.images import read_image
from mmwsl.images.resize import compute_limited_size, resize_mask
from mmwsl.results.drawing import draw
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.prediction_filters import get_predicted_tags, get_tag_indices
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError

MAX_GALLERY_SIZE = 96
MAX_LABEL_ISSUE_COUNT = 12
MIN_LABEL_ISSUE_ERROR = 0.25  # absolute difference between a tag (1 or 0) and its probability
CARD_SIDE = 400  # long side of a thumbnail, in pixels


class Card:
    """One image of the report. It stores a downscaled, compressed mask and no image pixels.

    Args:
        record: The image and its ground-truth tags.
        prediction: The prediction for the image.
        held_out: Whether the image was excluded from training.

    Attributes:
        gt_tags: The class indices of the ground-truth tags.
        predicted_tags: The class indices of the predicted tags.
    """

    def __init__(self, record: Record, prediction: Prediction, held_out: bool) -> None:
        self.record = record
        self.held_out = held_out
        self.prediction = replace(prediction, mask=None)
        self.gt_tags = get_tag_indices(record, prediction.classes)
        self.predicted_tags = get_predicted_tags(prediction)
        self._mask_png = None
        if prediction.mask is not None:
            self._mask_png = io.BytesIO()
            mask = resize_mask(prediction.mask, compute_limited_size(prediction.size, CARD_SIDE))
            Image.fromarray(mask).save(self._mask_png, "PNG", compress_level=1)

    @property
    def labels(self) -> list[int]:
        """The sorted union of the ground-truth and the predicted tags."""
        return sorted({*self.gt_tags, *self.predicted_tags})

    def render_thumbnail(self) -> str | None:
        """Read the image and draw the prediction over it.

        Returns:
            A JPEG data URI, or None if the image is no longer readable.
        """
        try:
            pixels = read_image(self.record.path, levels=self.prediction.levels, strict=False)
        except InputError:
            return None
        image = Image.fromarray(pixels)
        # Small images are upscaled before drawing, so that all cards have the same font size.
        width, height = (max(1, round(side * CARD_SIDE / max(image.size))) for side in image.size)
        pixels = np.asarray(image.resize((width, height), reducing_gap=2))
        mask = None if self._mask_png is None else np.asarray(Image.open(self._mask_png))
        visualization = Image.fromarray(draw(pixels, replace(self.prediction, mask=mask)))
        buffer = io.BytesIO()
        visualization.save(buffer, "JPEG", quality=80)
        return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


@dataclass(frozen=True)
class LabelIssue:
    """A suspected label error.

    Attributes:
        card: The image.
        label: The class with the largest difference between its tag and its predicted probability.
    """

    card: Card
    label: int


class Gallery:
    """Collects a class-balanced sample of images, and the strongest suspected label errors.

    Images are sampled by a hash of their ID. The sample is therefore independent of prediction
    quality, and two runs on the same data show the same images.

    Args:
        classes: The class names.

    Attributes:
        image_count: The number of images added.
        held_out_count: The number of those that were excluded from training.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self.image_count = self.held_out_count = 0
        self._classes = classes
        # (ID hash, card) entries in ascending order, keyed by (label, is a training image).
        # Images without tags have the label len(classes).
        self._groups: dict[tuple[int, bool], list[tuple[int, Card]]] = defaultdict(list)
        self._max_group_size = math.ceil(MAX_GALLERY_SIZE / max(1, len(classes)))
        # (negated error, issue) entries in ascending order.
        self._issues: list[tuple[float, LabelIssue]] = []

    def add_image(self, record: Record, prediction: Prediction, held_out: bool) -> None:
        """Count an image, and retain it if it enters the sample or the label issues.

        Args:
            record: The image and its ground-truth tags.
            prediction: The prediction for the image.
            held_out: Whether the image was excluded from training.
        """
        self.image_count += 1
        self.held_out_count += held_out
        tags = get_tag_indices(record, self._classes)
        card = None
        id_hash = xxhash.xxh3_64_intdigest(record.id.encode(errors="replace"))
        for label in tags or [len(self._classes)]:
            group = self._groups[label, not held_out]
            if len(group) < self._max_group_size or id_hash < group[-1][0]:
                card = card or Card(record, prediction, held_out)
                insort(group, (id_hash, card), key=lambda entry: entry[0])
                del group[self._max_group_size :]

        targets = np.isin(np.arange(len(self._classes)), tags)
        errors = np.nan_to_num(np.abs(targets - prediction.tags))
        # Training ignores a class whose only instances are difficult objects or crowds.
        ignored_tags = set(tags) - set(get_tag_indices(record, self._classes, difficult=False))
        errors[list(ignored_tags)] = 0
        max_error = float(errors.max(initial=0))
        is_top_ranked = (
            len(self._issues) < MAX_LABEL_ISSUE_COUNT or -max_error < self._issues[-1][0]
        )
        if max_error >= MIN_LABEL_ISSUE_ERROR and is_top_ranked:
            issue = LabelIssue(card or Card(record, prediction, held_out), int(errors.argmax()))
            insort(self._issues, (-max_error, issue), key=lambda entry: entry[0])
            del self._issues[MAX_LABEL_ISSUE_COUNT:]

    def sample_cards(self) -> list[Card]:
        """Sample round-robin over classes, alternating held-out and training images in a class.

        Returns:
            At most `MAX_GALLERY_SIZE` distinct cards.
        """
        groups_by_label = defaultdict(list)
        for (label, _), group in sorted(self._groups.items()):
            groups_by_label[label].append([card for _, card in group])
        per_class_cards = [_interleave_cards(groups) for groups in groups_by_label.values()]
        return _interleave_cards(per_class_cards)[:MAX_GALLERY_SIZE]

    def get_label_issues(self) -> list[LabelIssue]:
        """Return the suspected label errors.

        Returns:
            At most `MAX_LABEL_ISSUE_COUNT` issues, in descending order of error.
        """
        return [issue for _, issue in self._issues]


def _interleave_cards(groups: list[list[Card]]) -> list[Card]:
    """Merge the groups round-robin, keeping the first occurrence of each card."""
    cards = chain.from_iterable(zip_longest(*groups))
    return list(dict.fromkeys(card for card in cards if card is not None))
