"""The region adjacency graph of an image's superpixels, with node and edge statistics.

Shapes: S superpixels, E pairs of adjacent superpixels, B pairs of adjacent pixels that belong to
different superpixels.
"""

from dataclasses import dataclass

import numpy as np

from mmwsl.ops.jit import compile_kernel


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """The superpixels of one image and their adjacency under 4-connectivity.

    Attributes:
        labels: (H, W) int32 labels in [0, S).
        areas: (S,) pixel counts.
        boxes: (S, 4) integer-valued continuous xyxy coordinates.
        pairs: (E, 2) adjacent superpixels, lower label first, in lexicographic order.
        boundary_lengths: (E,) the length of each pair's common boundary, in pixels.
        boundary_pixels: (B, 2) flat indices of the pixels on both sides of the boundaries.
        boundary_pair_indices: (B,) the row of `pairs` for each row of `boundary_pixels`.
    """

    labels: np.ndarray
    areas: np.ndarray
    boxes: np.ndarray
    pairs: np.ndarray
    boundary_lengths: np.ndarray
    boundary_pixels: np.ndarray
    boundary_pair_indices: np.ndarray

    @classmethod
    def from_labels(cls, labels: np.ndarray) -> "RegionGraph":
        """Build the graph of a label map.

        Args:
            labels: (H, W) int32 labels that use every value in [0, S).

        Returns:
            The graph.
        """
        region_count = int(labels.max()) + 1
        areas, boxes, boundary_pixels, pair_codes = _scan_labels(labels, region_count)
        unique_codes, pair_indices, lengths = np.unique(
            pair_codes, return_inverse=True, return_counts=True
        )
        pairs = np.stack(np.divmod(unique_codes, region_count), axis=1)
        return cls(labels, areas, boxes, pairs, lengths, boundary_pixels, pair_indices)

    def __len__(self) -> int:
        return len(self.areas)

    def compute_boundary_means(self, values: np.ndarray) -> np.ndarray:
        """Average a map along the boundary of each pair.

        Args:
            values: An (H, W) map.

        Returns:
            (E,) means over the pixels on both sides of each boundary.
        """
        samples = values.ravel()[self.boundary_pixels].mean(axis=1)
        sums = np.bincount(self.boundary_pair_indices, samples, len(self.pairs))
        return sums / self.boundary_lengths

    def compute_histograms(self, bins: np.ndarray, bin_count: int) -> np.ndarray:
        """Compute the concatenated per-channel histograms of each superpixel.

        Args:
            bins: (H, W, C) integer bin indices in [0, `bin_count`).
            bin_count: The number of bins per channel.

        Returns:
            (S, C * bin_count) float32 rows that sum to 1.
        """
        counts = _count_bins(self.labels, bins, len(self), bin_count).reshape(len(self), -1)
        return (counts / (self.areas[:, None] * bins.shape[2])).astype(np.float32)


@compile_kernel()
def _scan_labels(
    labels: np.ndarray, region_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the areas, the boxes, the (B, 2) boundary pixels and their (B,) pair codes.

    A pair code is `lower label * region_count + higher label`.
    """
    height, width = labels.shape
    areas = np.zeros(region_count, np.int64)
    boxes = np.zeros((region_count, 4), np.int64)
    boxes[:, :2] = max(height, width)
    boundary_pixels = np.empty((2 * labels.size, 2), np.int64)
    pair_codes = np.empty(2 * labels.size, np.int64)
    count = 0
    for y in range(height):
        for x in range(width):
            label = labels[y, x]
            areas[label] += 1
            boxes[label, 0] = min(boxes[label, 0], x)
            boxes[label, 1] = min(boxes[label, 1], y)
            boxes[label, 2] = max(boxes[label, 2], x + 1)
            boxes[label, 3] = y + 1
            for neighbor_y, neighbor_x in ((y, min(x + 1, width - 1)), (min(y + 1, height - 1), x)):
                neighbor = labels[neighbor_y, neighbor_x]
                if neighbor != label:
                    boundary_pixels[count, 0] = y * width + x
                    boundary_pixels[count, 1] = neighbor_y * width + neighbor_x
                    pair_codes[count] = min(label, neighbor) * region_count + max(label, neighbor)
                    count += 1
    return areas, boxes, boundary_pixels[:count].copy(), pair_codes[:count]


@compile_kernel()
def _count_bins(
    labels: np.ndarray, bins: np.ndarray, region_count: int, bin_count: int
) -> np.ndarray:
    height, width, num_channels = bins.shape
    counts = np.zeros((region_count, num_channels, bin_count), np.int32)
    for y in range(height):
        for x in range(width):
            for channel in range(num_channels):
                counts[labels[y, x], channel, bins[y, x, channel]] += 1
    return counts
