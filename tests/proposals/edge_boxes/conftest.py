"""Helpers for the tests of edge groups and box scores."""

import numpy as np
import pytest


@pytest.fixture
def draw_lines():
    """Return a function from axis-aligned inclusive xyxy lines to strength and normal maps."""

    def draw_edge_maps(*lines):
        strength, normal_angles = np.zeros((2, 60, 60), np.float32)
        for x1, y1, x2, y2 in lines:
            strength[y1 : y2 + 1, x1 : x2 + 1] = 1
            normal_angles[y1 : y2 + 1, x1 : x2 + 1] = np.pi / 2 if y1 == y2 else 0
        return strength, normal_angles

    return draw_edge_maps


@pytest.fixture
def build_affinity_matrix():
    """Return a function from `EdgeGroups` to their dense (G, G) affinities."""

    def build_matrix(groups):
        matrix = np.zeros((len(groups.magnitudes),) * 2)
        rows = np.repeat(np.arange(len(matrix)), np.diff(groups.link_offsets))
        matrix[rows, groups.neighbors] = groups.affinities
        return matrix

    return build_matrix
