"""Tests of the objectness cues of segments."""

import numpy as np

from mmwsl.proposals.grouping.mcg_scores import compute_boundary_scores, compute_feature_contrast
from mmwsl.proposals.grouping.region_graph import RegionGraph


def test_segment_scores_match_expected_values():
    labels = np.zeros((4, 4), np.int32)
    labels[1:3, 1:3] = 1
    graph = RegionGraph.from_labels(labels)
    members = np.array([[0, 1], [1, 0], [1, 1]], bool)
    square_score = 0.4 * 0.25**0.35
    ring_score = 0.4 * (4 * 12**0.5 / 24) * (8 / 24) ** 2 * 0.75**0.35
    scores = compute_boundary_scores(graph, members, np.array([[0.8, 0.5]]))
    np.testing.assert_allclose(scores, [square_score, ring_score, 0], rtol=1e-6)
    contrast = compute_feature_contrast(graph, members[:2], np.array([[1, 0], [-3, 4]]))
    np.testing.assert_allclose(contrast, 0.8)
