"""The region proposals of one image, and their serialized form."""

import io
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Proposals:
    """N ranked regions of one image, best first.

    A region is a box, optionally with a segment: a union of the image's S superpixels. Indexing
    with a slice, an index array or a boolean mask selects regions.

    Attributes:
        boxes: (N, 4) float32 continuous xyxy coordinates. The whole image is `[0, 0, W, H]`.
        scores: (N,) float32, or None if the source provides no scores.
        superpixels: (H, W) integer labels in [0, S), or None if there are no segments.
        members: (N, S) bool membership of each superpixel in each region, or None if there are no
            segments.
    """

    boxes: np.ndarray
    scores: np.ndarray | None = None
    superpixels: np.ndarray | None = None
    members: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, indices: slice | np.ndarray) -> "Proposals":
        return replace(
            self,
            boxes=self.boxes[indices],
            scores=None if self.scores is None else self.scores[indices],
            members=None if self.members is None else self.members[indices],
        )

    def filter_boxes(self, min_size: float) -> "Proposals":
        """Remove duplicate boxes and small boxes.

        Args:
            min_size: The minimum width and height, in pixels.

        Returns:
            The remaining regions, in their original order. The first of equal boxes is kept.
        """
        x1, y1, x2, y2 = self.boxes.T
        keep = np.minimum(x2 - x1, y2 - y1) >= min_size
        order = np.lexsort(self.boxes.T)
        keep[order[1:]] &= np.diff(self.boxes[order], axis=0).any(axis=1)
        return self[keep]

    @property
    def masks(self) -> np.ndarray | None:
        """The (N, H, W) bool segment masks, or None if there are no segments.

        The array takes one byte per pixel per region, so slice first: `proposals[:10].masks`.
        """
        return None if self.members is None else self.members[:, self.superpixels]

    def to_bytes(self) -> bytes:
        """Serialize the proposals.

        Returns:
            A compressed `.npz` archive of the fields that are not None, with `members` bit-packed.
        """
        arrays = {name: value for name, value in vars(self).items() if value is not None}
        if self.members is not None:
            arrays["members"] = np.packbits(self.members, axis=1)
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Proposals":
        """Deserialize proposals.

        Args:
            data: The output of `to_bytes`.

        Returns:
            The proposals that were serialized.
        """
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        if "members" in arrays:
            superpixel_count = int(arrays["superpixels"].max()) + 1
            bits = np.unpackbits(arrays["members"], axis=1, count=superpixel_count)
            arrays["members"] = bits.view(bool)
        return cls(**arrays)
