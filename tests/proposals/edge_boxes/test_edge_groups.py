"""Tests of edge grouping and group affinities."""

import numpy as np
import pytest

from mmwsl.proposals.edge_boxes.edge_groups import group_edges


def test_group_edges_corner_splits_contour(draw_lines):
    groups = group_edges(*draw_lines((10, 10, 29, 10), (30, 10, 30, 19)))
    assert groups.magnitudes.tolist() == [20, 10]


def test_group_edges_affinities_match_expected_values(draw_lines, build_affinity_matrix):
    collinear = draw_lines((10, 10, 19, 10), (21, 10, 30, 10))
    np.testing.assert_allclose(build_affinity_matrix(group_edges(*collinear)), [[0, 1], [1, 0]])
    parallel = draw_lines((10, 10, 19, 10), (10, 12, 19, 12))
    distant = draw_lines((10, 10, 19, 10), (22, 10, 30, 10))
    for edges in parallel, distant:
        np.testing.assert_array_equal(build_affinity_matrix(group_edges(*edges)), np.zeros((2, 2)))
    # The line between the centers is at 45 degrees to both groups: (cos 45 * cos 45) ** 2.
    corner = draw_lines((10, 10, 19, 10), (20, 11, 20, 20))
    assert build_affinity_matrix(group_edges(*corner))[0, 1] == pytest.approx(0.25)


def test_group_edges_merges_or_drops_weak_groups(draw_lines):
    strength, normal_angles = draw_lines((10, 10, 19, 10), (20, 11, 20, 12), (40, 40, 40, 41))
    strength[11:] *= 0.2
    assert group_edges(strength, normal_angles).magnitudes == pytest.approx([10.4])
