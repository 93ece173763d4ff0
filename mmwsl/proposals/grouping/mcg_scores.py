"""Objectness cues for ranking segments. No cue is trained on labels, and each is in [0, 1].

Shapes: N segments, S superpixels, E pairs of adjacent superpixels.
"""

import numpy as np

from mmwsl.proposals.grouping.combinations import sum_along_boundaries
from mmwsl.proposals.grouping.region_graph import RegionGraph

# Small segments have a strong boundary by chance more often than large ones.
AREA_EXPONENT = 0.35
# Background such as sky, ground and walls touches the image border far more often than objects do.
CLOSURE_EXPONENT = 2


def compute_boundary_scores(
    graph: RegionGraph, members: np.ndarray, contours: np.ndarray
) -> np.ndarray:
    """Score segments as `strength * compactness * closure**2 * area**0.35`.

    Strength is the product of each contour cue's mean along the segment's boundary. Compactness is
    the perimeter of a square of equal area divided by the segment's perimeter. Closure is the
    fraction of the perimeter that is not on the image border. Area is a fraction of the image.

    Args:
        graph: The superpixels and their adjacency.
        members: An (N, S) bool membership matrix.
        contours: (E, K) values of K contour cues for `graph.pairs`.

    Returns:
        (N,) scores.
    """
    labels = graph.labels
    border_labels = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    # Unlike `@`, einsum makes no integer copy of `members`.
    border_lengths = np.einsum("ns,s->n", members, np.bincount(border_labels, minlength=len(graph)))
    areas = np.einsum("ns,s->n", members, graph.areas)
    # The column of ones sums to the length of the boundary with other superpixels.
    pair_values = np.column_stack([np.ones(len(contours)), contours])
    sums = sum_along_boundaries(members, graph.pairs, pair_values * graph.boundary_lengths[:, None])
    interior_lengths = sums[:, 0]
    perimeters = interior_lengths + border_lengths

    strength = (sums[:, 1:] / np.maximum(interior_lengths, 1)[:, None]).prod(axis=1)
    compactness = 4 * np.sqrt(areas) / perimeters
    closure = interior_lengths / perimeters
    return (
        strength * compactness * closure**CLOSURE_EXPONENT * (areas / labels.size) ** AREA_EXPONENT
    )


def compute_feature_contrast(
    graph: RegionGraph, members: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Compare each segment's features with those of the rest of the image.

    Args:
        graph: The superpixels, whose areas weight the features.
        members: An (N, S) bool membership matrix.
        features: (S, D) superpixel features.

    Returns:
        (N,) `compute_cosine_distance` between the mean features inside and outside each segment.
    """
    weighted_features = (features * graph.areas[:, None]).astype(np.float32)
    inside_sums = members.astype(np.float32) @ weighted_features
    return compute_cosine_distance(inside_sums, weighted_features.sum(axis=0) - inside_sums)


def compute_cosine_distance(vectors1: np.ndarray, vectors2: np.ndarray) -> np.ndarray:
    """Compute the row-wise cosine distance, scaled to [0, 1].

    Args:
        vectors1: An (N, D) array.
        vectors2: An (N, D) array.

    Returns:
        (N,) values of `(1 - cosine similarity) / 2`.
    """
    similarity = (normalize_rows(vectors1) * normalize_rows(vectors2)).sum(axis=1)
    return ((1 - similarity) / 2).clip(0, 1)


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit L2 norm.

    Args:
        vectors: An (N, D) array.

    Returns:
        An (N, D) array. Rows of zeros remain zero.
    """
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)
